#pragma once

#include <optional>
#include <string>

#include "merge/base/error.h"
#include "merge/base/file.h"
#include "proto/framing.h"

namespace libprof {

// Walks the intact frames of a trace, stepping over damage.
class FrameScanner {
 public:
  explicit FrameScanner(const File& file) : file_(file), size_(file.Size()) {}

  // The view is valid until the next call.
  std::optional<FrameView> Next();

  // Whether an intact frame starts where the next should.
  bool IsAtFrame() { return ReadAt(next_offset_).has_value(); }

  // Whether the file ends inside the frame that should be next, as when its write was cut short.
  bool IsAtTornFrame();

  // Move on to the first frame from that offset on, or within that many bytes of the end. What they
  // pass is no damage.
  void SkipTo(uint64_t offset);
  void SkipToLast(uint64_t bytes);

  // Of the frame returned last.
  uint64_t offset() const { return next_offset_ - frame_.size(); }
  size_t bytes() const { return frame_.size(); }

  // Of the file when the walk began.
  uint64_t size() const { return size_; }

  // Bytes stepped over between intact frames, and after the last.
  uint64_t damaged_bytes() const { return damaged_bytes_; }
  uint64_t trailing_bytes() const { return size_ - std::min(size_, next_offset_); }

 private:
  std::optional<FrameView> ReadAt(uint64_t offset);
  uint64_t FindFrame(uint64_t from);

  const File& file_;
  const uint64_t size_;
  uint64_t next_offset_ = kFileHeaderBytes;
  uint64_t damaged_bytes_ = 0;
  std::string frame_;
};

class NewerFormatError : public Error {
 public:
  using Error::Error;
};

// Throws a NewerFormatError that names the file if `version` is newer than this build reads.
void RequireKnownVersion(const std::filesystem::path& path, uint64_t version);

// The version in the file's header, if it has one. It throws likewise.
std::optional<uint32_t> ReadVersion(const std::filesystem::path& path, const File& file);

}  // namespace libprof
