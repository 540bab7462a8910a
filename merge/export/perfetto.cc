// Perfetto's trace is made from the XSpace, so that the two viewers show the same.

#include <fmt/format.h>

#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>
#include <regex>

#include "merge/base/error.h"
#include "merge/base/file.h"
#include "merge/export/exports.h"
#include "proto/xplane.pb.h"

namespace libprof {
namespace {

using protozero::pbf_reader;
using protozero::pbf_writer;

// The fields' numbers in Perfetto's schema.
namespace field {
constexpr int kPacket = 1;

constexpr int kTimestamp = 8;
constexpr int kSequence = 10;
constexpr int kTrackEvent = 11;
constexpr int kInterned = 12;
constexpr int kSequenceFlags = 13;
constexpr int kTrack = 60;

constexpr int kUuid = 1;
constexpr int kTrackName = 2;
constexpr int kProcess = 3;
constexpr int kParent = 5;
constexpr int kCounter = 8;

constexpr int kPid = 1;
constexpr int kProcessName = 6;
constexpr int kUnitName = 6;

constexpr int kAnnotation = 4;
constexpr int kType = 9;
constexpr int kNameId = 10;
constexpr int kOnTrack = 11;
constexpr int kCounterValue = 44;
constexpr int kFlow = 47;
constexpr int kFlowEnd = 48;

constexpr int kKeyId = 1;
constexpr int kUnsigned = 3;
constexpr int kSigned = 4;
constexpr int kReal = 5;
constexpr int kText = 6;
constexpr int kTextId = 17;

constexpr int kEventNames = 2;
constexpr int kKeyNames = 3;
constexpr int kTexts = 29;
constexpr int kInternedId = 1;
constexpr int kInternedText = 2;
}  // namespace field

enum class SliceType : uint8_t { kBegin = 1, kEnd = 2, kCounter = 4 };

class PerfettoWriter {
 public:
  explicit PerfettoWriter(File& file) : file_(file) {}

  void AddPlane(protozero::data_view bytes) {
    std::string rest;
    std::vector<protozero::data_view> lines;
    for (pbf_reader reader(bytes); reader.next();) {
      if (reader.tag() == xplane::XPlane::kLinesFieldNumber) {
        lines.push_back(reader.get_view());
      } else if (const protozero::pbf_tag_type tag = reader.tag();
                 reader.wire_type() == protozero::pbf_wire_type::length_delimited) {
        pbf_writer(rest).add_bytes(tag, reader.get_view());
      } else {
        reader.skip();
      }
    }
    plane_.ParseFromString(rest);
    for (const protozero::data_view line : lines) AddLine(line);
  }

  void Flush() {
    file_.Write(written_, out_);
    written_ += out_.size();
    out_.clear();
  }

 private:
  struct Slice {
    int64_t begin_ps = 0;
    int64_t end_ps = 0;
    protozero::data_view bytes;
  };

  void AddLine(protozero::data_view bytes) {
    std::string name;
    int64_t origin_ps = 0;
    std::vector<Slice> slices;
    for (pbf_reader reader(bytes); reader.next();) {
      if (reader.tag() == xplane::XLine::kNameFieldNumber) {
        name = reader.get_string();
      } else if (reader.tag() == xplane::XLine::kTimestampNsFieldNumber) {
        origin_ps = 1000 * reader.get_int64();
      } else if (reader.tag() == xplane::XLine::kEventsFieldNumber) {
        const protozero::data_view view = reader.get_view();
        Parse(view);
        slices.push_back({origin_ps + event_.offset_ps(),
                          origin_ps + event_.offset_ps() + event_.duration_ps(), view});
      } else {
        reader.skip();
      }
    }
    if (name == "_counters_") return AddCounters(slices);
    if (name != "memory profile") AddSlices(AddTrack(name, ""), slices);
  }

  void Parse(protozero::data_view bytes) {
    event_.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()));
  }

  const std::string& StatName(int64_t id) { return (*plane_.mutable_stat_metadata())[id].name(); }
  const xplane::XEventMetadata& Type() {
    return (*plane_.mutable_event_metadata())[event_.metadata_id()];
  }

  // Each rank is a process, and so is each GPU.
  uint64_t AddTrack(const std::string& name, const std::string& unit) {
    static const std::regex of_rank("^(?:[A-Za-z ]+ of )?(rank [0-9]+)");
    std::smatch match;
    const std::string head = name.substr(0, 64);
    std::string owner = plane_.name();
    if (!owner.starts_with("/device"))
      owner = std::regex_search(head, match, of_rank) ? match.str(1) : "whole run";
    const auto [process, added] = processes_.try_emplace(owner, tracks_ + 1);
    if (added) {
      AddPacket([&](pbf_writer& packet) {
        pbf_writer track(packet, field::kTrack);
        track.add_uint64(field::kUuid, ++tracks_);
        pbf_writer descriptor(track, field::kProcess);
        descriptor.add_int32(field::kPid, static_cast<int32_t>(processes_.size()));
        descriptor.add_string(field::kProcessName, owner);
      });
    }
    AddPacket([&, parent = process->second](pbf_writer& packet) {
      pbf_writer track(packet, field::kTrack);
      track.add_uint64(field::kUuid, ++tracks_);
      track.add_string(field::kTrackName, name);
      track.add_uint64(field::kParent, parent);
      if (!unit.empty()) pbf_writer(track, field::kCounter).add_string(field::kUnitName, unit);
    });
    return tracks_;
  }

  void AddCounters(const std::vector<Slice>& points) {
    std::map<int64_t, uint64_t> tracks;
    for (const Slice& point : points) {
      Parse(point.bytes);
      if (event_.stats().empty()) continue;
      const xplane::XStat& stat = event_.stats(0);
      uint64_t& track = tracks[event_.metadata_id()];
      if (track == 0) track = AddTrack(Type().name(), StatName(stat.metadata_id()));
      AddEvent(track, point.begin_ps, SliceType::kCounter, [&](pbf_writer& event) {
        event.add_double(field::kCounterValue, stat.double_value());
      });
    }
  }

  // Its times are coarser, and those that are equal keep the order of the file.
  void AddSlices(uint64_t track, std::vector<Slice>& slices) {
    std::ranges::stable_sort(
        slices, {}, [](const Slice& slice) { return std::pair(slice.begin_ps, -slice.end_ps); });
    std::vector<int64_t> ends_ps;
    const auto end_until = [&](int64_t ps) {
      for (; !ends_ps.empty() && ends_ps.back() <= ps; ends_ps.pop_back())
        AddEvent(track, ends_ps.back(), SliceType::kEnd, [](pbf_writer& /*event*/) {});
    };
    for (const Slice& slice : slices) {
      end_until(slice.begin_ps);
      ends_ps.push_back(ends_ps.empty() ? slice.end_ps : std::min(slice.end_ps, ends_ps.back()));
      Parse(slice.bytes);
      AddEvent(track, slice.begin_ps, SliceType::kBegin, [&](pbf_writer& event) {
        const xplane::XEventMetadata& type = Type();
        event.add_uint64(field::kNameId,
                         Intern(field::kEventNames,
                                type.display_name().empty() ? type.name() : type.display_name()));
        for (const xplane::XStat& stat : type.stats()) AddStat(stat, event);
        for (const xplane::XStat& stat : event_.stats()) AddStat(stat, event);
      });
    }
    end_until(INT64_MAX);
  }

  void AddStat(const xplane::XStat& stat, pbf_writer& event) {
    const std::string& name = StatName(stat.metadata_id());
    if (name == "flow")
      return event.add_fixed64((stat.uint64_value() & 2) != 0 ? field::kFlow : field::kFlowEnd,
                               stat.uint64_value() >> 2);
    if (name == "group_id" || stat.has_bytes_value()) return;
    pbf_writer annotation(event, field::kAnnotation);
    annotation.add_uint64(field::kKeyId, Intern(field::kKeyNames, name));
    if (stat.has_uint64_value()) annotation.add_uint64(field::kUnsigned, stat.uint64_value());
    if (stat.has_int64_value()) annotation.add_int64(field::kSigned, stat.int64_value());
    if (stat.has_double_value()) annotation.add_double(field::kReal, stat.double_value());
    if (stat.has_str_value()) annotation.add_string(field::kText, stat.str_value());
    if (stat.has_ref_value())
      annotation.add_uint64(
          field::kTextId, Intern(field::kTexts, StatName(static_cast<int64_t>(stat.ref_value()))));
  }

  // A new one is defined in the packet that is being written.
  uint64_t Intern(int table, const std::string& text) {
    auto& ids = interned_[table];
    const auto [entry, added] = ids.try_emplace(text, ids.size() + 1);
    if (added) {
      pbf_writer definitions(definitions_);
      pbf_writer definition(definitions, table);
      definition.add_uint64(field::kInternedId, entry->second);
      definition.add_string(field::kInternedText, text);
    }
    return entry->second;
  }

  template <typename Fill>
  void AddEvent(uint64_t track, int64_t ps, SliceType type, Fill fill) {
    AddPacket([&](pbf_writer& packet) {
      packet.add_uint64(field::kTimestamp, static_cast<uint64_t>(std::max<int64_t>(ps, 0) / 1000));
      pbf_writer event(packet, field::kTrackEvent);
      event.add_enum(field::kType, static_cast<int>(type));
      event.add_uint64(field::kOnTrack, track);
      fill(event);
    });
  }

  template <typename Fill>
  void AddPacket(Fill fill) {
    constexpr uint32_t kStateCleared = 1;
    constexpr uint32_t kNeedsState = 2;
    constexpr size_t kFlushBytes = size_t{1} << 20;
    if (out_.size() > kFlushBytes) Flush();
    const bool is_first = written_ == 0 && out_.empty();
    pbf_writer trace(out_);
    pbf_writer packet(trace, field::kPacket);
    packet.add_uint32(field::kSequence, 1);
    packet.add_uint32(field::kSequenceFlags, is_first ? kStateCleared : kNeedsState);
    fill(packet);
    if (!definitions_.empty())
      packet.add_message(field::kInterned, std::exchange(definitions_, {}));
  }

  File& file_;
  uint64_t written_ = 0;
  std::string out_;
  std::string definitions_;
  xplane::XPlane plane_;  // Less its lines.
  xplane::XEvent event_;
  uint64_t tracks_ = 0;
  std::map<std::string, uint64_t> processes_;
  std::map<int, std::unordered_map<std::string, uint64_t>> interned_;
};

}  // namespace

Timeline WritePerfetto(const Run& run, const std::vector<ForeignProfile>& profiles,
                       const TimelineOptions& options, const std::filesystem::path& path,
                       const Progress& on_progress) {
  File file = File::CreateOutput(path, "Name another file with --output.");
  const File between = File::CreateTemporary(file.path().parent_path());
  Timeline timeline = WriteTimeline(run, profiles, options, between.path(), on_progress);
  const std::string space = ReadFile(between.path(), ~uint64_t{0});
  PerfettoWriter writer(file);
  for (pbf_reader reader(space); reader.next(xplane::XSpace::kPlanesFieldNumber);)
    writer.AddPlane(reader.get_view());
  writer.Flush();
  file.Publish(path);
  return timeline;
}

}  // namespace libprof
