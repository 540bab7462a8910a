// Reads and rewrites the tables through which loaded modules call each other. Any thread may call.
#pragma once

#include <link.h>

#include <functional>
#include <string_view>

#include "preload/modules.h"

namespace libprof {

// A function that a module reaches through the loader.
struct Import {
  std::string_view name;  // Terminated.
  const void* target;     // Where it leads now. Until a lazy one is first called, into the module.
  bool is_own;            // The module has a definition too, which another may override.
  bool is_call;           // The module only calls through it, and never sees its value.
};

// Shows `visit` each import of a loaded module, and changes nothing.
void VisitImports(const dl_phdr_info& module, const std::function<void(const Import&)>& visit);

// Points each import of a loaded module at what `choose` returns for it, unless that is null. The
// module must be fully relocated, and must stay loaded meanwhile.
void RedirectImports(const dl_phdr_info& module, const std::function<void*(const Import&)>& choose);

// The same for one name, in every module that lacks a definition of its own, before the program's
// main. False if none imports it.
bool RedirectEverywhere(std::string_view name, void* target);

// Changes a pointer among the module's data, such as an entry in a table of virtual functions.
void StorePointer(const dl_phdr_info& module, const void* slot, void* value);

bool ProgramImports(std::string_view name);
bool ImportsName(const dl_phdr_info& module, std::string_view name);

// Whether the module names the library at `path` among those that it needs.
bool Needs(const dl_phdr_info& module, std::string_view path) noexcept;

}  // namespace libprof
