#include "merge/timeline/torch_copier.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "merge/base/recent_map.h"
#include "merge/base/sorted_list.h"
#include "merge/base/symbols.h"
#include "merge/match/open_ranges.h"
#include "merge/timeline/op_name.h"
#include "merge/timeline/rows.h"
#include "merge/timeline/torch_trace.h"

namespace libprof {
namespace {

// What an event is to its neighbours, and which of a thread's or a stream's rows it goes on.
enum class TorchRole : uint8_t { kPlain, kRange, kLaunch, kWork };
enum class TorchRow : uint8_t { kPython, kThread, kGpuRanges, kStream, kGpuWaits };

// A trace is in no order of time, so its events wait on disk to be sorted.
struct HeldEvent {
  int64_t begin_ns = 0;
  int64_t end_ns = 0;
  uint64_t number = 0;
  Scratch::Extent arguments;
  uint32_t type = 0;
  uint32_t track = 0;
  uint32_t correlation = 0;
  TorchRole role = TorchRole::kPlain;

  // Work comes late, to follow its launch though the GPU's clock is ahead.
  static std::tuple<int64_t, int64_t, uint64_t> Key(const HeldEvent& own) {
    constexpr int64_t kLateNs = 10'000'000;
    return {own.begin_ns + (own.role == TorchRole::kWork ? kLateNs : 0), -own.end_ns, own.number};
  }
  static void Combine(HeldEvent& /*kept*/, const HeldEvent& /*other*/) {}
  static bool Follows(const HeldEvent& last, const HeldEvent& next) {
    return Key(last) < Key(next);
  }
  static bool Trim(const HeldEvent& /*last*/, HeldEvent& /*next*/) { return true; }
};

TorchRow RowOfEvent(const TorchEvent& event) {
  if (event.category == "python_function") return TorchRow::kPython;
  if (event.category == "gpu_user_annotation") return TorchRow::kGpuRanges;
  if (event.category == "cuda_sync") return TorchRow::kGpuWaits;
  return event.IsOnGpu() ? TorchRow::kStream : TorchRow::kThread;
}

TorchRole RoleOfEvent(const TorchEvent& event) {
  if (RowOfEvent(event) == TorchRow::kStream) return TorchRole::kWork;
  if (event.category == "cpu_op" || event.category == "user_annotation") return TorchRole::kRange;
  const bool is_call = event.category == "cuda_runtime" || event.category == "cuda_driver";
  return is_call && LaunchesWork(event.name) ? TorchRole::kLaunch : TorchRole::kPlain;
}

// The name by which XProf's pages know it, if that is not its own.
std::string NameForXprof(const TorchEvent& event) {
  if (event.category == "cpu_op") return XprofOp(std::array{std::string_view(event.name)});
  if (event.category != "gpu_memcpy") return "";
  if (event.name.starts_with("Memcpy HtoD")) return "MemcpyHToD";
  if (event.name.starts_with("Memcpy DtoH")) return "MemcpyDToH";
  return event.name.starts_with("Memcpy HtoH") ? "MemcpyHToH" : "MemcpyDToD";
}

// XProf's stat of that name. PyTorch gives only the sum of the two kinds of shared memory.
std::string DetailsOfKernel(const TorchEvent& kernel) {
  std::vector<std::string> parts;
  for (const auto& [ours, theirs] :
       {std::pair("regs", "registers per thread"), std::pair("static_shared", "shared memory")}) {
    if (const auto* number = kernel.Find<int64_t>(theirs))
      parts.push_back(fmt::format("{}:{}", ours, *number));
  }
  for (const char* key : {"grid", "block"}) {
    const auto* list = kernel.Find<std::string>(key);
    if (list == nullptr) continue;
    std::erase_if(parts.emplace_back(fmt::format("{}:{}", key, *list)),
                  [](char letter) { return letter == '[' || letter == ']' || letter == ' '; });
  }
  return fmt::format("{}", fmt::join(parts, " "));
}

class TorchCopier {
 public:
  TorchCopier(const ForeignProfile& profile, const RankTrace& rank, const Selection& selection,
              uint64_t copy, TimelinePart& part)
      : profile_(profile), rank_(rank), selection_(selection), copy_(copy), part_(part) {}

  void Copy() {
    ReadTorchTrace(profile_.path, std::bind_front(&TorchCopier::Hold, this));
    const ScratchList<HeldEvent> events = held_.Finish();
    for (const HeldEvent& event : events.Forwards()) Write(event);
    for (const auto& [key, index] : track_indices_) AddRows(key, tracks_[index]);
  }

 private:
  // Its process or GPU, its thread or stream, and its row.
  using TrackKey = std::tuple<int64_t, int64_t, TorchRow>;
  struct TorchTrack {
    TimelinePlane* plane = nullptr;
    RowStack levels;
    OpenRanges ranges;
  };
  struct Type {
    std::string name;
    NameId id = 0;
  };
  struct Launch {
    OpenRanges::Path ranges;
    bool has_arrow = false;
  };

  TimelinePlane& PlaneOf(const TorchEvent& event) {
    if (!event.IsOnGpu()) return part_.host();
    TimelinePlane*& plane = gpus_[event.owner.value_or(0)];
    if (plane == nullptr) {
      plane = &part_.AddPlane(WrittenPlane::Kind::kDevice,
                              fmt::format("{} PyTorch, {}, GPU:{}", profile_.Writer(rank_),
                                          rank_.process.host, event.owner.value_or(0)));
    }
    return *plane;
  }

  uint32_t TrackOf(const TorchEvent& event) {
    const auto [entry, added] = track_indices_.try_emplace(
        {event.owner.value_or(0), event.track.value_or(0), RowOfEvent(event)}, tracks_.size());
    if (added) tracks_.push_back({&PlaneOf(event)});
    return entry->second;
  }

  uint32_t TypeOf(const TorchEvent& event, uint32_t track) {
    const auto [entry, added] =
        type_indices_.try_emplace({track, event.category, event.name}, types_.size());
    if (!added) return entry->second;
    TimelinePlane& plane = *tracks_[track].plane;
    const std::string name = event.category == "kernel" ? Demangled(event.name) : event.name;
    const std::string known_as = NameForXprof(event);
    types_.push_back(
        {name, known_as.empty() ? plane.InternType(name) : plane.AddType(known_as, name, {})});
    return entry->second;
  }

  void AddText(TimelinePlane& plane, const std::string& name, const std::string& text) {
    arguments_.push_back({plane.InternText(name), Argument::Kind::kText,
                          static_cast<uint64_t>(plane.InternText(text))});
  }

  Scratch::Extent HoldArguments(const TorchEvent& event, TimelinePlane& plane) {
    arguments_.clear();
    for (const auto& [name, value] : event.arguments) {
      if (const auto* text = std::get_if<std::string>(&value)) {
        AddText(plane, name, *text);
      } else if (const auto* real = std::get_if<double>(&value)) {
        arguments_.push_back(
            {plane.InternText(name), Argument::Kind::kReal, std::bit_cast<uint64_t>(*real)});
      } else {
        arguments_.push_back({plane.InternText(name), Argument::Kind::kSigned,
                              static_cast<uint64_t>(std::get<int64_t>(value))});
      }
    }
    if (event.category == "kernel") AddText(plane, "kernel_details", DetailsOfKernel(event));
    if (arguments_.empty()) return {};
    return store_.scratch->Append(
        {reinterpret_cast<const char*>(arguments_.data()), arguments_.size() * sizeof(Argument)});
  }

  void Hold(const TorchEvent& event) {
    if (event.phase == "M" && event.name == "thread_name" && event.owner && event.track) {
      if (const auto* name = event.Find<std::string>("name"))
        thread_names_[{*event.owner, *event.track}] = *name;
    }
    if (!event.IsShown()) return;
    const int64_t since_ns = event.begin_ns.value_or(0) - profile_.first_ns;
    HeldEvent held{.begin_ns = profile_.RunNs(rank_, since_ns),
                   .end_ns = profile_.RunNs(rank_, since_ns + event.duration_ns),
                   .number = ++count_,
                   .track = TrackOf(event),
                   .role = RoleOfEvent(event)};
    held.type = TypeOf(event, held.track);
    if (const auto* id = event.Find<int64_t>("correlation"))
      held.correlation = static_cast<uint32_t>(*id);
    // The others may still give their names to work in the window.
    if (selection_.Overlaps(held.begin_ns, held.end_ns))
      held.arguments = HoldArguments(event, *tracks_[held.track].plane);
    held_.Add(held);
  }

  // Its ids lie above those of the run's own arrows.
  void AddArrow(const HeldEvent& event, TimelinePlane& plane) {
    const uint64_t id = uint64_t{1} << 55 | copy_ << 32 | event.correlation;
    arguments_.push_back({plane.InternText("flow"), Argument::Kind::kUnsigned,
                          FlowValue(id, event.role == TorchRole::kLaunch)});
    arguments_.push_back(
        {plane.InternText("launch"), Argument::Kind::kUnsigned, event.correlation});
  }

  void DescribeWork(const HeldEvent& work, TimelinePlane& plane) {
    Launch* launch = launches_.Find(work.correlation);
    if (launch != nullptr && !std::exchange(launch->has_arrow, true)) AddArrow(work, plane);
    if (launch == nullptr || !launch->ranges)
      return AddText(plane, "tf_op", KernelLabel(types_[work.type].name));
    const auto text_of = [&](uint32_t type) -> std::string_view { return types_[type].name; };
    for (const auto& [key, text] : RangeArguments(*launch->ranges, text_of))
      AddText(plane, key, text);
  }

  void Write(const HeldEvent& event) {
    TorchTrack& track = tracks_[event.track];
    if (event.role == TorchRole::kRange)
      track.ranges.Open(event.begin_ns, {.name = event.type, .end_ns = event.end_ns});
    const bool launches = event.role == TorchRole::kLaunch && event.correlation != 0 &&
                          launches_.Add(event.correlation, {track.ranges.At(event.begin_ns)});
    if (!selection_.Overlaps(event.begin_ns, event.end_ns)) return;
    arguments_.resize(event.arguments.bytes / sizeof(Argument));
    if (!arguments_.empty()) store_.scratch->Read(event.arguments, arguments_.data());
    if (launches) AddArrow(event, *track.plane);
    if (event.role == TorchRole::kWork) DescribeWork(event, *track.plane);
    const int64_t begin_ps = Picoseconds(event.begin_ns);
    track.levels.Place(*track.plane, event.begin_ns, event.end_ns, event.role != TorchRole::kWork)
        .Add(types_[event.type].id, begin_ps, EndPs(event.begin_ns, event.end_ns) - begin_ps,
             arguments_);
  }

  void AddRows(const TrackKey& key, TorchTrack& track) {
    const auto& [owner, number, row] = key;
    const std::string writer = profile_.Writer(rank_);
    for (size_t level = 0; level < track.levels.size(); ++level) {
      const std::string further = level != 0 ? fmt::format(" +{}", level) : "";
      std::string name;
      if (row == TorchRow::kPython || row == TorchRow::kThread) {
        const auto known = thread_names_.find({owner, number});
        name = fmt::format(
            "{} PyTorch {}{}{} ({})", writer,
            known != thread_names_.end() ? known->second : fmt::format("thread {}", number),
            row == TorchRow::kPython ? " Python" : "", further, rank_.process.host);
      } else {
        // XProf knows a stream's row by its first word.
        const char* word = row == TorchRow::kGpuRanges ? "Ranges" : "Waits";
        name = fmt::format("{} #{}{} ({})", row == TorchRow::kStream ? "Stream" : word, number,
                           further, writer);
      }
      track.plane->AddRow(track.levels.Take(level), name,
                          profile_.rank_is_sure ? std::optional(rank_.process.rank) : std::nullopt);
    }
  }

  const ForeignProfile& profile_;
  const RankTrace& rank_;
  const Selection& selection_;
  const uint64_t copy_;
  TimelinePart& part_;

  ListStore store_;
  SortedList<HeldEvent, HeldEvent> held_{store_};
  uint64_t count_ = 0;
  std::map<int64_t, TimelinePlane*> gpus_;
  std::map<TrackKey, uint32_t> track_indices_;
  std::deque<TorchTrack> tracks_;
  std::map<std::tuple<uint32_t, std::string, std::string>, uint32_t> type_indices_;
  std::vector<Type> types_;
  std::map<std::pair<int64_t, int64_t>, std::string> thread_names_;
  RecentMap<Launch> launches_{size_t{1} << 17};  // A GPU's queues hold far fewer.
  std::vector<Argument> arguments_;              // Of the event in hand.
};

}  // namespace

void CopyTorchTrace(const ForeignProfile& profile, const RankTrace& rank,
                    const Selection& selection, uint64_t copy, TimelinePart& part) {
  TorchCopier(profile, rank, selection, copy, part).Copy();
}

}  // namespace libprof
