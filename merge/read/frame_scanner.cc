#include "merge/read/frame_scanner.h"

#include <fmt/format.h>

#include "proto/format.h"

namespace libprof {

std::optional<FrameView> FrameScanner::Next() {
  for (uint64_t offset = next_offset_; offset < size_; offset = FindFrame(offset + 1)) {
    if (const std::optional<FrameView> frame = ReadAt(offset)) {
      damaged_bytes_ += offset - next_offset_;
      next_offset_ = offset + frame_.size();
      return frame;
    }
  }
  return std::nullopt;
}

bool FrameScanner::IsAtTornFrame() {
  file_.Read(next_offset_, kFramePrefixBytes, frame_);
  if (trailing_bytes() == 0) return false;
  // A process takes back a write that the disk refuses.
  if (frame_.size() < kFramePrefixBytes) return frame_.empty() || frame_.front() == kFrameStart;
  return FrameSize(frame_).value_or(0) > trailing_bytes();
}

void FrameScanner::SkipTo(uint64_t offset) {
  if (offset > next_offset_) next_offset_ = FindFrame(offset);
}

void FrameScanner::SkipToLast(uint64_t bytes) { SkipTo(size_ - std::min(size_, bytes)); }

std::optional<FrameView> FrameScanner::ReadAt(uint64_t offset) {
  file_.Read(offset, kFramePrefixBytes, frame_);
  const std::optional<size_t> bytes = FrameSize(frame_);
  if (!bytes || offset + *bytes > size_) return std::nullopt;
  file_.Read(offset, *bytes, frame_);
  return ParseFrame(frame_);
}

uint64_t FrameScanner::FindFrame(uint64_t from) {
  constexpr size_t kBlockBytes = size_t{64} << 10;
  for (; from < size_; from += kBlockBytes) {
    file_.Read(from, std::min<uint64_t>(kBlockBytes + kFramePrefixBytes, size_ - from), frame_);
    for (size_t at = frame_.find(kFrameStart); at < kBlockBytes;
         at = frame_.find(kFrameStart, at + 1)) {
      if (FrameSize(std::string_view(frame_).substr(at))) return from + at;
    }
  }
  return size_;
}

void RequireKnownVersion(const std::filesystem::path& path, uint64_t version) {
  if (version <= kFormatVersion) return;
  throw NewerFormatError(
      fmt::format("{} is in trace format version {}, and this prof reads up to version {}.\n"
                  "Use the prof that came with the library that wrote it, or a newer one.",
                  Show(path), version, kFormatVersion));
}

std::optional<uint32_t> ReadVersion(const std::filesystem::path& path, const File& file) {
  std::string header;
  file.Read(0, kFileHeaderBytes, header);
  const std::optional<uint32_t> version = ParseFileHeader(header);
  if (version) RequireKnownVersion(path, *version);
  return version;
}

}  // namespace libprof
