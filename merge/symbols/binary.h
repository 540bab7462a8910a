#pragma once

#include <filesystem>
#include <memory>
#include <vector>

#include "merge/symbols/source.h"

namespace libprof {

// A program or library on disk, with its debug information wherever libdw finds that.
class Binary {
 public:
  // Null if it is no ELF file that can be read.
  static std::unique_ptr<Binary> Open(const std::filesystem::path& path);
  virtual ~Binary() = default;

  // Empty if it has none.
  virtual std::string BuildId() const = 0;

  // The frames at an address in the file: first those that were inlined, innermost first. At least
  // one, which may be empty.
  virtual std::vector<Source> FramesAt(uint64_t address) = 0;
};

}  // namespace libprof
