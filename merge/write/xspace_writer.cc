#include "merge/write/xspace_writer.h"

#include <array>
#include <protozero/pbf_writer.hpp>

#include "merge/base/error.h"
#include "proto/xplane.pb.h"

namespace libprof {
namespace {

using protozero::pbf_writer;
using xplane::XEvent;
using xplane::XEventMetadata;
using xplane::XLine;
using xplane::XPlane;
using xplane::XSpace;
using xplane::XStat;
using xplane::XStatMetadata;

constexpr uint64_t kMaxFileBytes = (uint64_t{2} << 30) - (uint64_t{1} << 20);
constexpr size_t kFlushBytes = size_t{1} << 20;
constexpr size_t kLengthBytes = 5;
constexpr int kMapKey = 1;
constexpr int kMapValue = 2;
constexpr int kLengthDelimited = 2;

// Events are nearly all of the file, and their lengths fit a byte or two, so they are put together
// here rather than moved into place by a general writer.
class SmallMessage {
 public:
  void Number(int field, uint64_t value) {
    Varint(static_cast<uint64_t>(field) << 3);
    Varint(value);
  }

  void Stats(int field, const std::vector<XSpaceWriter::Stat>& stats) {
    for (const XSpaceWriter::Stat& stat : stats) {
      if (bytes_.size() - size_ < kMaxStatBytes) throw std::length_error("too many stats");
      Varint(static_cast<uint64_t>(field) << 3 | kLengthDelimited);
      const size_t length_at = size_++;
      Number(XStat::kMetadataIdFieldNumber, static_cast<uint64_t>(stat.name));
      const bool text = stat.kind == XSpaceWriter::Stat::Kind::kText;
      Number(text ? XStat::kRefValueFieldNumber : XStat::kUint64ValueFieldNumber, stat.value);
      bytes_[length_at] = static_cast<char>(size_ - length_at - 1);
    }
  }

  std::string_view bytes() const { return {bytes_.data(), size_}; }

 private:
  static constexpr size_t kMaxStatBytes = 24;

  void Varint(uint64_t value) {
    size_ += static_cast<size_t>(protozero::add_varint_to_buffer(&bytes_[size_], value));
  }

  std::array<char, 512> bytes_;
  size_t size_ = 0;
};

void AddMapEntry(std::string& plane, int field, int64_t key, const std::string& value) {
  pbf_writer parent(plane);
  pbf_writer entry(parent, field);
  entry.add_int64(kMapKey, key);
  entry.add_message(kMapValue, value);
}

}  // namespace

XSpaceWriter::XSpaceWriter(File& file, std::string_view plane_name) : file_(file) {
  plane_length_at_ = BeginMessage(XSpace::kPlanesFieldNumber);
  pbf_writer(pending_).add_string(XPlane::kNameFieldNumber, Printable(plane_name));
}

XSpaceWriter::Id XSpaceWriter::InternText(const std::string& text) {
  const auto [entry, added] = texts_.try_emplace(text, static_cast<Id>(texts_.size()) + 1);
  if (added) {
    XStatMetadata metadata;
    metadata.set_id(entry->second);
    metadata.set_name(Printable(text));
    AddMapEntry(metadata_, XPlane::kStatMetadataFieldNumber, entry->second,
                metadata.SerializeAsString());
  }
  return entry->second;
}

XSpaceWriter::Id XSpaceWriter::AddEventType(std::string_view name, std::string_view display_name,
                                            const std::vector<Stat>& shared_stats) {
  XEventMetadata metadata;
  metadata.set_id(++event_types_);
  metadata.set_name(Printable(name));
  metadata.set_display_name(Printable(display_name));
  SmallMessage stats;
  stats.Stats(XEventMetadata::kStatsFieldNumber, shared_stats);
  AddMapEntry(metadata_, XPlane::kEventMetadataFieldNumber, event_types_,
              metadata.SerializeAsString().append(stats.bytes()));
  return event_types_;
}

void XSpaceWriter::BeginLine(std::string_view name) {
  EndLine();
  line_length_at_ = BeginMessage(XPlane::kLinesFieldNumber);
  XLine line;
  line.set_id(++lines_);
  line.set_display_id(lines_);
  line.set_name(Printable(name));
  line.AppendToString(&pending_);
}

void XSpaceWriter::AddEvent(Id type, int64_t begin_ps, int64_t duration_ps,
                            const std::vector<Stat>& stats) {
  SmallMessage event;
  event.Number(XEvent::kMetadataIdFieldNumber, static_cast<uint64_t>(type));
  event.Number(XEvent::kOffsetPsFieldNumber, static_cast<uint64_t>(begin_ps));
  event.Number(XEvent::kDurationPsFieldNumber, static_cast<uint64_t>(duration_ps));
  event.Stats(XEvent::kStatsFieldNumber, stats);
  pending_.push_back(XLine::kEventsFieldNumber << 3 | kLengthDelimited);
  protozero::add_varint_to_buffer(&pending_, event.bytes().size());
  pending_.append(event.bytes());
  ++events_;
  if (pending_.size() >= kFlushBytes) Flush();
}

void XSpaceWriter::Finish(std::string_view host, const std::vector<std::string>& warnings) {
  EndLine();
  pending_ += metadata_;
  EndMessage(plane_length_at_);
  XSpace space;
  space.add_hostnames(Printable(host));
  for (const std::string& warning : warnings) space.add_warnings(Printable(warning));
  space.AppendToString(&pending_);
  Flush();
}

uint64_t XSpaceWriter::BeginMessage(int field) {
  pending_.push_back(static_cast<char>(field << 3 | kLengthDelimited));
  pending_.append(kLengthBytes, '\0');
  return flushed_ + pending_.size() - kLengthBytes;
}

void XSpaceWriter::EndMessage(uint64_t length_at) {
  const uint64_t length = flushed_ + pending_.size() - length_at - kLengthBytes;
  std::string padded;
  for (size_t i = 0; i < kLengthBytes; ++i) {
    padded.push_back(
        static_cast<char>((length >> (7 * i) & 0x7f) | (i + 1 < kLengthBytes ? 0x80 : 0)));
  }
  if (length_at >= flushed_) {
    pending_.replace(length_at - flushed_, kLengthBytes, padded);
  } else {
    file_.Write(length_at, padded);
  }
}

void XSpaceWriter::EndLine() {
  if (line_length_at_ != 0) EndMessage(line_length_at_);
  line_length_at_ = 0;
}

void XSpaceWriter::Flush() {
  if (flushed_ + pending_.size() > kMaxFileBytes) {
    throw Error(
        "the timeline would pass the 2 GiB that XProf can read.\n"
        "Choose a part of the run with --window or --ranks. `prof report` covers all of it.");
  }
  file_.Write(flushed_, pending_);
  flushed_ += pending_.size();
  pending_.clear();
}

}  // namespace libprof
