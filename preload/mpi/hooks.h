// Reaches the calls that exporting a name cannot, and lets go of those that it should not have
// reached. For each, the importing module's own table of addresses is rewritten.
//
// - Functions newer than MPI 3.1 are not exported, since a program that probes for one must find it
//   only if its MPI has it. Nor are Fortran's rarer spellings, which other libraries use too.
// - Fortran bindings, and tools that come before us, call the PMPI_ names.
// - A plugin that is loaded with RTLD_DEEPBIND is bound past us.
// - A plugin may have another MPI than the traced one.
#pragma once

#include <span>
#include <string_view>

namespace libprof::mpi {

struct Hook {
  std::string_view name;  // Terminated.
  bool exported;
  void* wrapper;
  // These stand in for the PMPI_ name.
  void* from_binding;
  void* from_tool;
};

// Every function in functions.table, by name. Generated.
std::span<const Hook> Hooks();

// Hooks the modules that have been loaded since the last call. If `name` is given, returns where
// the newest of them that imports it was sent, if that is another MPI. Any thread may call.
void* HookNewModules(std::string_view name = {}) noexcept;

}  // namespace libprof::mpi
