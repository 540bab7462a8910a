// What `libprof.compile_jax` has kept with a run. docs/development/trace-format.md describes the
// files.
#pragma once

#include "merge/model/run.h"

namespace libprof {

// Of a compiled function's code, arguments, output and temporaries, in bytes.
using CompiledSizes = std::array<std::optional<uint64_t>, 4>;
inline constexpr auto kCompiledSizeNames =
    std::to_array<const char*>({"code_bytes", "argument_bytes", "output_bytes", "temp_bytes"});

struct Compilation {
  std::string name;
  uint32_t rank = 0;  // The one that has kept it, of all that compiled the same.
  double time_s = 0;
  CompiledSizes sizes;
  // Each is empty where it is not there.
  std::filesystem::path jaxpr;
  std::filesystem::path stablehlo;
  std::filesystem::path hlo;
};

// By name. A damaged file is warned of, and a newer one is refused with an Error.
std::vector<Compilation> ReadCompilations(const Run& run, std::vector<std::string>& warnings);

}  // namespace libprof
