// jax-hpc-profiler's CSV files. Their times are in milliseconds.
#pragma once

#include "merge/history/record.h"

namespace libprof {

inline constexpr auto kJhpColumns = std::to_array<std::string_view>(
    {"function", "precision", "x", "y", "z", "px", "py", "backend", "nodes", "jit_time", "min_time",
     "max_time", "mean_time", "std_div", "last_time", "generated_code", "argument_size",
     "output_size", "temp_size"});

// A record for each row, in which the function is both the run and a region. Of rows with the same
// first nine fields the last counts. Throws an Error that names the line and the cause.
std::vector<Record> ReadJhpCsv(const std::filesystem::path& path, const std::string& source,
                               std::vector<std::string>& warnings);

}  // namespace libprof
