// How a program gets its MPI, as far as its file tells.
#pragma once

#include <cstdint>
#include <filesystem>

namespace libprof {

// In order of how surely it explains a missing trace.
enum class Linkage : uint8_t {
  kUnknown,       // No sign of MPI, or not a program that we can read.
  kShared,        // It imports MPI's functions, as the preload needs.
  kByHandle,      // It loads libraries itself, and holds the names of MPI's functions as text.
  kStaticMpi,     // MPI is part of it.
  kWhollyStatic,  // So is all else: the loader never runs.
};

Linkage LinkageOf(const std::filesystem::path& program);

}  // namespace libprof
