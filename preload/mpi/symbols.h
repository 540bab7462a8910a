// Finds the functions of the MPI library that the process has loaded. Any thread may call.
#pragma once

namespace libprof::mpi {

// The definition that the program would have reached without us: another tool's, or the MPI
// library's. Null if there is none.
void* FindNext(const char* name) noexcept;

// A variable of the MPI library. A program holds its own copy of those that it names, and that
// copy is the one in use.
void* FindVariable(const char* name) noexcept;

}  // namespace libprof::mpi
