#include "merge/read/activity_reader.h"

#include <fmt/format.h>

#include <utility>

#include "merge/base/error.h"
#include "merge/read/messages.h"
#include "merge/read/stack_reader.h"
#include "proto/activity_codec.h"

namespace libprof {
namespace {

struct Record {
  uint64_t begin_ticks;
  uint64_t end_ticks;
  uint64_t duration;
  uint64_t id;
  uint64_t value;
  uint32_t shape;
  bool is_begin;

  // A range's begin comes after its end's record, if there is one.
  auto Order() const { return std::tuple(begin_ticks, ~end_ticks, is_begin); }
};

ActivityShape::Numbers NumbersOf(const pb::ActivityShape& shape, const ActivityTrace& trace) {
  const auto device = [&](uint32_t ordinal) {
    const auto known = trace.devices.find(ordinal);
    return known != trace.devices.end() ? known->second : RunActivity::kNoDevice;
  };
  const auto triple = [](const auto& values) {
    return values.size() == 3 ? std::array{values[0], values[1], values[2]}
                              : std::array<uint32_t, 3>{};
  };
  const ActivityKind kind = Within(shape.kind(), kLastActivityKind);
  const bool has_other_device = kind == ActivityKind::kCopy && shape.peer_plus_one() != 0;
  return {.kind = kind,
          .variant = VariantOf(kind, shape.variant()),
          .from_memory = Within(shape.from_memory(), MemoryKind::kManaged),
          .to_memory = Within(shape.to_memory(), MemoryKind::kManaged),
          .thread = shape.thread(),
          .device = device(shape.device()),
          .stream = shape.stream(),
          .graph = shape.graph(),
          .grid = triple(shape.grid()),
          .block = triple(shape.block()),
          .registers = shape.registers(),
          .static_shared_bytes = shape.static_shared_bytes(),
          .dynamic_shared_bytes = shape.dynamic_shared_bytes(),
          .result = shape.result(),
          .peer_plus_one =
              has_other_device ? device(shape.peer_plus_one() - 1) + 1 : shape.peer_plus_one(),
          .member_plus_one = shape.member_plus_one(),
          .members = shape.members(),
          .communicator = shape.communicator(),
          .bytes = shape.bytes()};
}

// The first frame is ours.
uint32_t OutsideCuda(Catalog::Stack stack, ReadContext& context) {
  constexpr auto kLibraries =
      std::to_array<std::string_view>({"libcupti.", "libcuda.", "libcudart."});
  std::vector<Catalog::Address>& frames = stack.addresses;
  const auto is_inside = [&](const Catalog::Address& frame) {
    const std::string name =
        std::filesystem::path(context.catalog.module(frame.module).path).filename();
    return frame.module == frames.front().module ||
           std::ranges::any_of(kLibraries,
                               [&](std::string_view start) { return name.starts_with(start); });
  };
  frames.erase(frames.begin(), std::ranges::find_if_not(frames, is_inside));
  return frames.empty() ? 0 : context.IdOf(stack);
}

// What one frame defines, as the Catalog has it.
class FrameDefinitions {
 public:
  FrameDefinitions(const pb::Activities& message, const RankTrace& rank, ReadContext& context)
      : message_(message),
        rank_(rank),
        context_(context),
        nodes_(ById(message.nodes())),
        texts_(ById(message.texts())) {}

  // By id, with only what the shape says filled in.
  std::vector<RunActivity> ReadShapes() {
    std::vector<RunActivity> shapes(static_cast<size_t>(message_.shapes_size()) + 1);
    for (const pb::ActivityShape& shape : message_.shapes()) {
      if (shape.id() >= shapes.size()) throw DecodeError("a shape is malformed");
      RunActivity& own = shapes[shape.id()];
      own.shape = NumbersOf(shape, rank_.activities);
      if (HasStack(own.shape.kind)) {
        ReadStack(shape, own);
        continue;
      }
      own.name = own.shape.kind == ActivityKind::kKernel ? context_.IdOfSymbol(Text(shape.name()))
                                                         : context_.IdOfText(Text(shape.name()));
      own.detail = context_.IdOfText(Text(shape.detail()));
    }
    return shapes;
  }

  // Makes its id its weight in nanoseconds, and its value the Catalog's stack.
  void ResolveSample(uint64_t shape, Activity& sample) {
    constexpr uint64_t kMaxWeightUs = uint64_t{1} << 32;
    if (const auto old = cpu_stacks_.find(shape); old != cpu_stacks_.end()) {
      old->second.addresses.front().offset = sample.value;
      sample = {.begin = sample.begin,
                .id = std::min(sample.id, kMaxWeightUs),
                .value = context_.IdOf(old->second)};
      return;
    }
    sample.id = std::min(sample.id, kMaxWeightUs) * 1000;
    if (sample.value == 0) return;
    if (!stacks_) stacks_.emplace(message_, rank_.process, context_);
    const auto [known, added] = stacks_of_nodes_.try_emplace(sample.value);
    if (added)
      known->second =
          stacks_->StackOf(sample.value, nodes_, std::bind_front(&FrameDefinitions::Text, this));
    sample.value = known->second;
  }

 private:
  template <typename Message>
  static std::vector<const Message*> ById(const google::protobuf::RepeatedPtrField<Message>& all) {
    std::vector<const Message*> by_id(static_cast<size_t>(all.size()) + 1);
    for (const Message& message : all) {
      if (message.id() >= by_id.size()) throw DecodeError("a definition is malformed");
      by_id[message.id()] = &message;
    }
    return by_id;
  }

  const std::string& Text(uint32_t id) const {
    if (id == 0) return context_.catalog.text(0);
    if (id >= texts_.size() || texts_[id] == nullptr) throw DecodeError("a text is not defined");
    return texts_[id]->text();
  }

  void ReadStack(const pb::ActivityShape& shape, RunActivity& own) {
    pb::ModuleList list;
    pb::SampledStack sampled;
    if (!Parse(Text(shape.name()), list) || !Parse(Text(shape.detail()), sampled))
      throw DecodeError("a stack is malformed");
    Catalog::Stack stack = StackReader(list.modules(), rank_.process, context_).StackOf(sampled);
    if (own.shape.kind == ActivityKind::kCpuSample) {
      own.shape.kind = ActivityKind::kSample;
      own.shape.variant = static_cast<uint8_t>(ThreadState::kRunning);
      cpu_stacks_[shape.id()] = std::move(stack);
    } else if (own.shape.kind == ActivityKind::kParallelRegion) {
      own.stack = context_.IdOf(Catalog::Stack{{stack.addresses.back()}});
    } else {
      own.stack = OutsideCuda(std::move(stack), context_);
    }
  }

  const pb::Activities& message_;
  const RankTrace& rank_;
  ReadContext& context_;
  const std::vector<const pb::StackNode*> nodes_;
  const std::vector<const pb::Text*> texts_;
  std::optional<StackReader> stacks_;
  std::unordered_map<uint64_t, uint32_t> stacks_of_nodes_;
  std::map<uint64_t, Catalog::Stack>
      cpu_stacks_;  // By shape. Each sample has its own first address.
};

}  // namespace

struct ActivityReader::Frame {
  bool monotonic = false;
  std::vector<RunActivity> shapes;
  std::vector<Record> records;  // The next is last.

  static bool IsLater(const std::unique_ptr<Frame>& one, const std::unique_ptr<Frame>& other) {
    return one->records.back().Order() > other->records.back().Order();
  }
};

ActivityReader::ActivityReader(const RankTrace& rank, ReadContext& context, Part part)
    : rank_(rank),
      places_(part == Part::kSamples ? rank.activities.samples : rank.activities.frames),
      context_(context) {}

ActivityReader::~ActivityReader() = default;

void ActivityReader::Load(const ActivitiesEntry& place) {
  const auto message = ReadMessage<pb::Activities>(rank_.path, place.frame);
  auto frame = std::make_unique<Frame>();
  frame->monotonic = message.monotonic();
  FrameDefinitions definitions(message, rank_, context_);
  frame->shapes = definitions.ReadShapes();
  frame->records.reserve(std::min<uint64_t>(place.records, message.stream().size()));
  const auto ticks = [&](uint64_t time) { return frame->monotonic ? rank_.TicksAt(time) : time; };
  uint64_t unplaced = 0;
  for (ActivityDecoder decoder(message.stream()); decoder.Next();) {
    if (decoder.shape() >= frame->shapes.size()) throw DecodeError("a shape is not defined");
    const RunActivity& shape = frame->shapes[decoder.shape()];
    Activity own = decoder.activity();
    if (shape.shape.kind == ActivityKind::kSample) definitions.ResolveSample(decoder.shape(), own);
    if (shape.IsWork() && shape.shape.device == RunActivity::kNoDevice) {
      ++unplaced;
    } else if (shape.shape.kind != ActivityKind::kNone) {
      frame->records.push_back({ticks(own.begin), ticks(own.begin + own.duration), own.duration,
                                own.id, own.value, static_cast<uint32_t>(decoder.shape()),
                                shape.shape.kind == ActivityKind::kRangeBegin});
    }
  }
  if (unplaced != 0) {
    context_.losses.events += unplaced;
    context_.losses.warnings.push_back(
        fmt::format("{} has work on a GPU that it does not describe.", Show(rank_.path)));
  }
  if (frame->records.empty()) return;
  std::ranges::stable_sort(frame->records, {}, &Record::Order);
  std::ranges::reverse(frame->records);
  frames_.push_back(std::move(frame));
  std::ranges::push_heap(frames_, Frame::IsLater);
}

void ActivityReader::LoadDue() {
  while (next_frame_ < places_.size() &&
         (frames_.empty() ||
          places_[next_frame_].earliest_ticks <= frames_.front()->records.back().begin_ticks)) {
    const ActivitiesEntry& place = places_[next_frame_++];
    context_.NoteRead(place.frame.bytes);
    try {
      Load(place);
    } catch (const DecodeError& error) {
      context_.losses.events += place.records;
      context_.losses.warnings.push_back(fmt::format(
          "a frame of {} is damaged ({}), and was left out.", Show(rank_.path), error.what()));
    }
  }
}

bool ActivityReader::Pop(RunActivity& activity) {
  LoadDue();
  if (frames_.empty()) return false;
  std::ranges::pop_heap(frames_, Frame::IsLater);
  Frame& frame = *frames_.back();
  const Record record = frame.records.back();
  activity = frame.shapes[record.shape];
  activity.begin_ticks = record.begin_ticks;
  activity.end_ticks = record.is_begin ? rank_.end_ticks : record.end_ticks;
  activity.begin_ns = rank_.scale.Time(activity.begin_ticks);
  activity.end_ns = std::max(activity.begin_ns, rank_.scale.Time(activity.end_ticks));
  activity.duration_ns = frame.monotonic ? TickScale::Clamp(static_cast<double>(record.duration))
                                         : activity.end_ns - activity.begin_ns;
  activity.id = record.id;
  activity.value = record.value;
  if (activity.shape.kind == ActivityKind::kSample)
    activity.stack = static_cast<uint32_t>(std::exchange(activity.value, 0));
  if (IsRunOfPolls(activity.shape.kind, record.value)) {
    activity.count = std::exchange(activity.value, 0);
    activity.duration_ns = std::min(
        activity.duration_ns, TickScale::Clamp(static_cast<double>(std::exchange(activity.id, 0))));
  }
  frame.records.pop_back();
  if (frame.records.empty()) {
    frames_.pop_back();
  } else {
    std::ranges::push_heap(frames_, Frame::IsLater);
  }
  return true;
}

// It then counts among the totals of what was dropped.
bool ActivityReader::MayHaveEndedInGap(const RunActivity& begin) const {
  if (!rank_.dropped || begin.begin_ticks > rank_.dropped->end_ticks) return false;
  const Catalog& catalog = context_.catalog;
  return rank_.dropped->totals.contains(
             BasicTotalKey<std::string_view>{.kind = ActivityKind::kRange,
                                             .variant = begin.shape.variant,
                                             .name = catalog.text(begin.name),
                                             .detail = catalog.text(begin.detail)}) ||
         rank_.dropped->totals.contains(BasicTotalKey<std::string_view>{
             .kind = ActivityKind::kRange, .variant = begin.shape.variant, .name = kOtherNames});
}

bool ActivityReader::Next(RunActivity& activity) {
  while (Pop(activity)) {
    const ActivityKind kind = activity.shape.kind;
    if (kind != ActivityKind::kRange && kind != ActivityKind::kRangeBegin) return true;
    if (std::exchange(ranges_ticks_, activity.begin_ticks) != activity.begin_ticks) ranges_.clear();
    const std::pair range(activity.shape.thread, activity.id);
    if (kind == ActivityKind::kRange) {
      ranges_.insert(range);
      return true;
    }
    if (ranges_.contains(range) || MayHaveEndedInGap(activity)) continue;
    activity.shape.kind = ActivityKind::kRange;
    return activity.unfinished = true;
  }
  return false;
}

ScratchList<NamedSpan> ReadRanges(const RankTrace& rank, const Catalog& catalog,
                                  const ListStore& store) {
  ScratchList<NamedSpan> ranges(store);
  if (rank.range_names.empty()) return ranges;
  ReadContext context(catalog);
  ActivityReader reader(rank, context);
  for (RunActivity activity; reader.Next(activity);) {
    if (activity.shape.kind == ActivityKind::kRange)
      ranges.Add({activity.begin_ns, activity.end_ns, activity.name});
  }
  return ranges;
}

}  // namespace libprof
