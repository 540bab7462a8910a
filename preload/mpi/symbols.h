// Finds the functions of the MPI library that is traced. A process may have others, such as a
// serial stub, each private to the plugin that brought it. Any thread may call.
#pragma once

#include <string_view>

namespace libprof::mpi {

// The definition that a caller of the traced library would have reached without us: another tool's,
// or the library's. Null if there is none.
void* FindNext(const char* name) noexcept;

// The definition, in whatever library, that the module which holds `caller` would have reached.
void* FindNextFrom(const void* caller, const char* name) noexcept;

// The same, had the module been loaded with RTLD_DEEPBIND. Null if it depends on none.
void* FindInDependencies(const void* caller, const char* name) noexcept;

// Whether `function` belongs to the traced library, or to a binding or a tool on top of it. While
// none has been chosen, its library becomes the traced one if it is an MPI that we know.
bool IsOfTracedMpi(const void* function) noexcept;
bool IsOfKnownMpi(const void* function) noexcept;

// Only in the global scope, so that no library is opened.
void* FindGlobal(const char* name) noexcept;

// What this library exports under the name, if anything.
void* FindOwn(const char* name) noexcept;

// For a name that we do not export: whether it is defined, and by nothing that comes before us.
bool IsNextFirst(const char* name) noexcept;

// Empty if the address is in no module.
std::string_view ModulePathOf(const void* address) noexcept;

// The path of the first module in the global scope that defines the name. Empty if none does.
std::string_view DefinerOf(const char* name) noexcept;

// Whether a loaded library has the name of an MPI. It is cheap, and opens nothing.
bool MayHaveMpi() noexcept;

// A variable of the MPI library. A program holds its own copy of those that it names, and that
// copy is the one in use.
void* FindVariable(const char* name) noexcept;

}  // namespace libprof::mpi
