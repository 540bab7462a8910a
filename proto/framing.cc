#include "proto/framing.h"

#include <bit>
#include <cstring>

#include "proto/format.h"
#include "proto/hash.h"

namespace libprof {
namespace {

static_assert(std::endian::native == std::endian::little);

// Protobuf tags: field number << 3 | wire type.
constexpr char kMagicTag = 1 << 3 | 1;
constexpr char kVersionTag = 2 << 3 | 5;
constexpr char kMarkerTag = 1 << 3 | 1;
constexpr char kChecksumTag = 2 << 3 | 1;
constexpr int kLengthDelimited = 2;

constexpr size_t kFieldHeaderBytes = 5;  // A tag and a padded length.
constexpr size_t kMarkerAt = kFieldHeaderBytes;
constexpr size_t kChecksumAt = kMarkerAt + 9;

template <typename T>
void AppendFixed(char tag, T value, std::string& out) {
  out.push_back(tag);
  out.append(reinterpret_cast<const char*>(&value), sizeof value);
}

template <typename T>
T LoadFixed(std::string_view bytes, size_t tag_at) {
  T value{};
  std::memcpy(&value, bytes.data() + tag_at + 1, sizeof value);
  return value;
}

uint32_t PadLength(size_t length) {
  const auto value = static_cast<uint32_t>(length);
  return (value & 0x7f) | (value << 1 & 0x7f00) | (value << 2 & 0x7f0000) |
         (value << 3 & 0x7f000000) | 0x808080;
}

size_t UnpadLength(uint32_t padded) {
  return (padded & 0x7f) | (padded >> 1 & 0x3f80) | (padded >> 2 & 0x1fc000) |
         (padded >> 3 & 0xfe00000);
}

}  // namespace

void AppendFileHeader(std::string& out) {
  AppendFixed(kMagicTag, kTraceMagic, out);
  AppendFixed(kVersionTag, kFormatVersion, out);
}

std::optional<uint32_t> ParseFileHeader(std::string_view bytes) {
  constexpr size_t kVersionAt = 9;
  if (bytes.size() < kFileHeaderBytes || bytes[0] != kMagicTag ||
      LoadFixed<uint64_t>(bytes, 0) != kTraceMagic || bytes[kVersionAt] != kVersionTag) {
    return std::nullopt;
  }
  return LoadFixed<uint32_t>(bytes, kVersionAt);
}

void AppendFrame(FrameKind kind, std::initializer_list<std::string_view> pieces, std::string& out) {
  size_t message_bytes = 0;
  for (const std::string_view piece : pieces) message_bytes += piece.size();

  const size_t start = out.size();
  AppendFixed(kFrameStart, PadLength(kFramePrefixBytes + message_bytes), out);
  AppendFixed(kMarkerTag, kFrameMarker, out);
  AppendFixed(kChecksumTag, uint64_t{0}, out);
  AppendFixed(static_cast<char>(static_cast<int>(kind) << 3 | kLengthDelimited),
              PadLength(message_bytes), out);
  for (const std::string_view piece : pieces) out.append(piece);

  const uint64_t checksum = HashBytes(std::string_view(out).substr(start + kFramePrefixBytes));
  std::memcpy(&out[start + kChecksumAt + 1], &checksum, sizeof checksum);
}

std::optional<size_t> FrameSize(std::string_view bytes) {
  if (bytes.size() < kFramePrefixBytes || bytes[0] != kFrameStart ||
      bytes[kMarkerAt] != kMarkerTag || LoadFixed<uint64_t>(bytes, kMarkerAt) != kFrameMarker) {
    return std::nullopt;
  }
  const size_t size = kFieldHeaderBytes + UnpadLength(LoadFixed<uint32_t>(bytes, 0));
  if (size < kFramePrefixBytes + kFieldHeaderBytes || size > kMaxFrameBytes ||
      PadLength(size - kFieldHeaderBytes) != LoadFixed<uint32_t>(bytes, 0) ||
      bytes[kChecksumAt] != kChecksumTag) {
    return std::nullopt;
  }
  return size;
}

std::optional<FrameView> ParseFrame(std::string_view frame) {
  if (FrameSize(frame) != frame.size()) return std::nullopt;
  const std::string_view content = frame.substr(kFramePrefixBytes);
  const auto checksum = LoadFixed<uint64_t>(frame, kChecksumAt);
  if (HashBytes(content) != checksum) return std::nullopt;
  return FrameView{.kind = static_cast<FrameKind>(static_cast<uint8_t>(content[0]) >> 3),
                   .message = content.substr(kFieldHeaderBytes),
                   .checksum = checksum};
}

}  // namespace libprof
