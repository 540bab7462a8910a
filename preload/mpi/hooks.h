// Reaches the calls that exporting a name cannot.
//
// Functions newer than MPI 3.1 are not exported, since a program that probes for one must find it
// only if its MPI has it. Fortran bindings call PMPI_ names, which we leave to other tools. For
// both, the importing module's own table of addresses is rewritten.
#pragma once

#include <span>
#include <string_view>

namespace libprof::mpi {

struct Hook {
  std::string_view name;  // Terminated.
  bool exported;
  void* wrapper;
  void* from_binding;  // Stands in for the PMPI_ name.
};

// Every function in functions.table, by name. Generated.
std::span<const Hook> Hooks();

// Hooks the modules that have been loaded since the last call. Any thread may call.
void HookNewModules() noexcept;

}  // namespace libprof::mpi
