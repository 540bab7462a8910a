// The names of C++ functions and kernels, as people read them.
#pragma once

#include <span>
#include <string>
#include <vector>

namespace libprof {

// A symbol that is not C++'s comes back as it is.
std::string Demangled(const std::string& symbol);

// Whether a user who types `wanted` means that function or kernel. Its return type, its namespaces,
// its arguments of either kind and Fortran's marks may be left out.
bool IsNamed(std::string_view name, std::string_view wanted);

// For a table's cell. A long name loses its parameters, namespaces and lambdas before it is cut.
std::string KernelLabel(const std::string& name);
// The same for a few that stand together. No two come out alike.
std::vector<std::string> KernelLabels(std::span<const std::string> names);

}  // namespace libprof
