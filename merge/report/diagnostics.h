// The sentences for what the analyses return as codes.
#pragma once

#include "merge/analyse/summary.h"

namespace libprof {

// Empty for an empty one.
std::string Explain(const Diagnostic& diagnostic);
std::vector<std::string> Explain(const std::vector<Diagnostic>& diagnostics);

// What there is to warn of once a run is open, and once it is analysed.
std::vector<std::string> WarningsOf(const Run& run);
std::vector<std::string> WarningsOf(const Run& run, const Summary& summary,
                                    const std::vector<std::string>& of_names);

// "in MPI_Recv from rank 1 with tag 7".
std::string Describe(const FirstToStop& first, const Catalog& catalog);
// "the code between MPI_Recv at halo.f90:70 and MPI_Send at halo.f90:88 in exchange".
std::string Describe(const Location& location);

}  // namespace libprof
