// The fixed-layout bytes around a trace's messages. They are valid protobuf (Trace and Frame in
// trace.proto) with lengths padded to four bytes, so that frames are found without a parser.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

namespace libprof {

inline constexpr size_t kFileHeaderBytes = 14;
inline constexpr size_t kFramePrefixBytes = 23;
inline constexpr char kFrameStart = 3 << 3 | 2;  // Its tag.

enum class FrameKind : uint8_t {
  kProcess = 3,
  kChunk = 4,
  kEnding = 5,
  kLink = 6,
  kActivities = 7,
  kSegment = 8,
  kNote = 9,
  kAppendix = 10,
};

void AppendFileHeader(std::string& out);

// The format version, or nothing if `bytes` does not start a trace.
std::optional<uint32_t> ParseFileHeader(std::string_view bytes);

// Appends a frame whose message is the concatenation of `pieces`.
void AppendFrame(FrameKind kind, std::initializer_list<std::string_view> pieces, std::string& out);

// The size of the whole frame that `bytes` starts, judged by its first kFramePrefixBytes.
std::optional<size_t> FrameSize(std::string_view bytes);

struct FrameView {
  FrameKind kind;
  std::string_view message;
  uint64_t checksum;
};

// The content of one whole frame, or nothing if its checksum fails.
std::optional<FrameView> ParseFrame(std::string_view frame);

}  // namespace libprof
