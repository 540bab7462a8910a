#pragma once

#include <array>
#include <atomic>
#include <mutex>
#include <span>

#include "merge/base/file.h"

namespace libprof {

// Room on disk for what grows with a run's length. Its files have no name, and are made when first
// needed. Any thread may append and read.
class Scratch {
 public:
  struct Extent {
    uint64_t offset = 0;
    uint32_t bytes = 0;
    uint32_t file = 0;
  };

  // In the folder for temporary files, unless one is named.
  explicit Scratch(std::filesystem::path folder = {}) : folder_(std::move(folder)) {}

  Extent Append(std::string_view bytes);
  // `out` must have room for it.
  void Read(const Extent& extent, void* out) const;

 private:
  struct Part {
    std::mutex mutex;  // For making the file.
    std::unique_ptr<File> file;
    std::atomic<uint64_t> size = 0;
  };

  std::filesystem::path folder_;
  std::array<Part, 8> parts_;  // Writers of one file would wait for each other.
};

}  // namespace libprof
