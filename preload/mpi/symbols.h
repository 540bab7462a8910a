// Finds the functions of the MPI library that the process has loaded. Any thread may call.
#pragma once

#include <string_view>

namespace libprof::mpi {

// The definition that the program would have reached without us: another tool's, or the MPI
// library's. Null if there is none.
void* FindNext(const char* name) noexcept;

// The same, as the module that holds `caller` would have found it, if it is outside the global
// scope.
void* FindNextFrom(const void* caller, const char* name) noexcept;

// Only in the global scope, so that no library is opened.
void* FindGlobal(const char* name) noexcept;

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
