// The timeline as XProf's XSpace.
#include <cstring>
#include <protozero/pbf_writer.hpp>
#include <set>

#include "merge/timeline/sink.h"
#include "proto/field_writer.h"
#include "proto/text.h"
#include "proto/xplane.pb.h"

namespace libprof {
namespace {

using xplane::XEvent;
using xplane::XLine;
using xplane::XPlane;

// Events are nearly all of the file, and their lengths mostly fit a byte, so they are put together
// here rather than moved into place by a general writer.
class XEventEncoder final : public RowEncoder {
 public:
  explicit XEventEncoder(const WrittenPlane& plane) : plane_(plane) {}

  void Add(const TimelineSlice& slice, RowBuffer& out) override {
    constexpr size_t kMaxFieldsBytes = 48;  // Of an event or a stat, less any blob.
    size_t most_bytes = kMaxFieldsBytes * (slice.arguments.size() + 1);
    if (!plane_.blobs.empty()) {
      for (const Argument& argument : slice.arguments)
        most_bytes += IsBlob(argument) ? plane_.blobs[argument.value].size() : 0;
    }
    out.Commit(Message(out.Reserve(most_bytes), XLine::kEventsFieldNumber, [&](char* at) {
      at = Number(at, XEvent::kMetadataIdFieldNumber, static_cast<uint64_t>(slice.type));
      at = Number(at, XEvent::kOffsetPsFieldNumber, static_cast<uint64_t>(slice.begin_ps));
      at = Number(at, XEvent::kDurationPsFieldNumber, static_cast<uint64_t>(slice.duration_ps));
      for (const Argument& argument : slice.arguments)
        at = Message(at, XEvent::kStatsFieldNumber,
                     [&](char* inside) { return Stat(inside, argument); });
      return at;
    }));
  }

 private:
  static constexpr int kFixed64 = 1;
  static constexpr int kLengthDelimited = 2;

  static bool IsBlob(const Argument& argument) {
    return argument.kind == Argument::Kind::kString || argument.kind == Argument::Kind::kBytes;
  }

  static char* Number(char* at, int field, uint64_t value) {
    *at++ = static_cast<char>(field << 3);
    return at + protozero::add_varint_to_buffer(at, value);
  }

  template <typename Fill>
  static char* Message(char* at, int field, Fill fill) {
    *at++ = static_cast<char>(field << 3 | kLengthDelimited);
    const auto bytes = static_cast<size_t>(fill(at + 1) - (at + 1));
    if (bytes >= 0x80) [[unlikely]]
      std::memmove(at + protozero::length_of_varint(bytes), at + 1, bytes);
    return at + protozero::add_varint_to_buffer(at, bytes) + bytes;
  }

  char* Stat(char* at, const Argument& argument) const {
    const int field = static_cast<int>(argument.kind);
    at = Number(at, xplane::XStat::kMetadataIdFieldNumber, static_cast<uint64_t>(argument.name));
    if (IsBlob(argument))
      return Message(at, field, [&](char* inside) {
        return std::ranges::copy(plane_.blobs[argument.value], inside).out;
      });
    if (argument.kind != Argument::Kind::kReal) return Number(at, field, argument.value);
    *at++ = static_cast<char>(field << 3 | kFixed64);
    std::memcpy(at, &argument.value, sizeof argument.value);
    return at + sizeof argument.value;
  }

  const WrittenPlane& plane_;
};

void SetStat(const Argument& argument, const WrittenPlane& plane, xplane::XStat& stat) {
  stat.set_metadata_id(argument.name);
  switch (argument.kind) {
    case Argument::Kind::kReal:
      return stat.set_double_value(std::bit_cast<double>(argument.value));
    case Argument::Kind::kUnsigned:
      return stat.set_uint64_value(argument.value);
    case Argument::Kind::kSigned:
      return stat.set_int64_value(static_cast<int64_t>(argument.value));
    case Argument::Kind::kString:
      return stat.set_str_value(plane.blobs[argument.value]);
    case Argument::Kind::kBytes:
      return stat.set_bytes_value(plane.blobs[argument.value]);
    case Argument::Kind::kText:
      return stat.set_ref_value(argument.value);
  }
}

// A plane, with its lines' events still on disk.
class XPlaneLayout {
 public:
  XPlaneLayout(size_t id, const std::string& name, std::span<const WrittenPlane> shares) {
    XPlane plane;
    plane.set_id(static_cast<int64_t>(id));
    plane.set_name(name);
    for (const WrittenPlane& share : shares) {
      for (const Argument& property : share.properties)
        SetStat(property, share, *plane.add_stats());
    }
    fields_ = plane.SerializeAsString();
    for (const WrittenPlane& share : shares) AddNames(share);
    AddLines(RowsInOrder(shares));
  }

  uint64_t bytes() const { return fields_.size() + line_bytes_; }

  void Write(TimelineOutput& out) const {
    std::string head;
    BeginBytes(xplane::XSpace::kPlanesFieldNumber, bytes(), head);
    out.Append(head);
    out.Append(fields_);
    for (const auto& [line_head, rows] : lines_) {
      out.Append(line_head);
      for (const WrittenRow* row : rows) out.Append(*row);
    }
  }

 private:
  using Rows = std::vector<const WrittenRow*>;

  // By itself, since protobuf would write a map in any order.
  void AddMapEntry(int field, int64_t key, const std::string& value) {
    protozero::pbf_writer plane(fields_);
    protozero::pbf_writer entry(plane, field);
    entry.add_int64(1, key);
    entry.add_message(2, value);
  }

  void AddNames(const WrittenPlane& share) {
    for (const auto& [id, text] : share.texts) {
      if (!texts_.insert(id).second) continue;
      xplane::XStatMetadata metadata;
      metadata.set_id(id);
      metadata.set_name(text);
      AddMapEntry(XPlane::kStatMetadataFieldNumber, id, metadata.SerializeAsString());
    }
    for (const auto& [id, type] : share.types) {
      xplane::XEventMetadata metadata;
      metadata.set_id(id);
      metadata.set_name(type.name);
      metadata.set_display_name(type.display_name);
      metadata.set_metadata(type.payload);
      for (const Argument& argument : type.arguments)
        SetStat(argument, share, *metadata.add_stats());
      AddMapEntry(XPlane::kEventMetadataFieldNumber, id, metadata.SerializeAsString());
    }
  }

  // XProf takes all counters from one line, and all allocations from one. They follow the ranks'.
  void AddLines(const Rows& rows) {
    std::map<RowKind, Rows> joined;
    Rows last;
    for (const WrittenRow* row : rows) {
      if (row->kind == RowKind::kCounter || row->kind == RowKind::kAllocations) {
        joined[row->kind].push_back(row);
      } else if (row->order == WrittenRow::kLast) {
        last.push_back(row);
      } else {
        AddLine(row->name, {row});
      }
    }
    for (const auto& [kind, own] : joined)
      AddLine(kind == RowKind::kCounter ? "_counters_" : "memory profile", own);
    for (const WrittenRow* row : last) AddLine(row->name, {row});
  }

  void AddLine(const std::string& name, const Rows& rows) {
    // XProf takes a device's steps from the line of this id.
    constexpr auto kStepsLine = static_cast<int32_t>(0xdeadbeef);
    XLine line;
    line.set_id(rows.front()->kind == RowKind::kDeviceSteps ? kStepsLine : std::ssize(lines_) + 1);
    line.set_display_id(line.id());
    line.set_name(name);
    uint64_t event_bytes = 0;
    for (const WrittenRow* row : rows) {
      for (const Scratch::Extent& extent : row->extents) event_bytes += extent.bytes;
    }
    std::string& head = lines_.emplace_back("", rows).first;
    BeginBytes(XPlane::kLinesFieldNumber, line.ByteSizeLong() + event_bytes, head);
    line.AppendToString(&head);
    line_bytes_ += head.size() + event_bytes;
  }

  std::string fields_;  // All but the lines.
  std::set<NameId> texts_;
  std::vector<std::pair<std::string, Rows>> lines_;  // Each up to its events.
  uint64_t line_bytes_ = 0;
};

class Xprof final : public TimelineFormat {
 public:
  std::string_view viewer() const override { return "XProf"; }

  // XProf takes about 560 bytes of memory for each event when it first opens them, and it shows the
  // GPUs past the 500th as one with the first.
  Limits limits() const override {
    return {.usual_events = 3'000'000,
            .bytes = (uint64_t{2} << 30) - (uint64_t{1} << 20),
            .steps = 10'000,
            .devices = 500};
  }

  std::unique_ptr<RowEncoder> NewEncoder(const WrittenPlane& plane,
                                         const WrittenRow& /*row*/) const override {
    return std::make_unique<XEventEncoder>(plane);
  }

  void Write(std::span<const WrittenPlane> host, std::span<const WrittenPlane> others,
             const std::string& host_name, const std::vector<std::string>& warnings,
             TimelineOutput& out) const override {
    xplane::XSpace space;
    space.add_hostnames(Printable(host_name));
    for (const std::string& warning : warnings) space.add_warnings(Printable(warning));
    // XProf's overview and op stats read only the plane of this name, so every rank is a line of
    // it.
    std::vector<XPlaneLayout> planes{{0, "/host:CPU", host}};
    size_t devices = 0;
    for (const WrittenPlane& plane : others) {
      if (plane.kind == WrittenPlane::Kind::kModules) {
        planes.emplace_back(0, plane.description, std::span(&plane, 1));
      } else {
        planes.emplace_back(devices, NameOfDevicePlane(devices, plane), std::span(&plane, 1));
        ++devices;
      }
    }
    uint64_t bytes = space.ByteSizeLong();
    for (const XPlaneLayout& plane : planes) bytes += plane.bytes();
    if (bytes > limits().bytes) throw TimelineTooLarge();
    out.Append(space.SerializeAsString());
    for (const XPlaneLayout& plane : planes) plane.Write(out);
  }
};

}  // namespace

const TimelineFormat& XprofFormat() {
  static const Xprof format;
  return format;
}

}  // namespace libprof
