#include "proto/event_decoder.h"

#include <algorithm>
#include <limits>

#include "proto/hash.h"

namespace libprof {
namespace {

constexpr uint64_t Head(Opcode opcode) { return uint64_t{static_cast<uint8_t>(opcode)} << 2; }

bool StartsEvent(uint64_t head) {
  return (head & 1) != 0 || head == Head(Opcode::kEnclosingCall) ||
         head == Head(Opcode::kContinuedCall) || head == Head(Opcode::kPolls);
}

int32_t Unshift(uint64_t stored, int32_t lowest) {
  if (stored > static_cast<uint64_t>(int64_t{std::numeric_limits<int32_t>::max()} - lowest)) {
    throw DecodeError("a peer or tag is out of range");
  }
  return static_cast<int32_t>(static_cast<int64_t>(stored) + lowest);
}

uint64_t Advance(uint64_t ticks, uint64_t by) {
  if (ticks + by < ticks) throw DecodeError("a time is out of range");
  return ticks + by;
}

bool TakesNumber(const Step& step) {
  if (!HasChannel(step.shape) || step.outcome == Outcome::kCancelled) return false;
  return step.stage !=
         (step.shape.action == Action::kReceive ? Step::Stage::kPosted : Step::Stage::kCompleted);
}

}  // namespace

size_t EventDecoder::ChannelHash::operator()(const Channel& channel) const noexcept {
  return HashWords(
      {uint64_t{channel.communicator} << 8 | static_cast<uint8_t>(channel.action),
       static_cast<uint64_t>(channel.peer) << 32 ^ static_cast<uint32_t>(channel.tag)});
}

inline uint64_t EventDecoder::Varint() {
  uint64_t value = 0;
  for (int shift = 0; shift < 64 && cursor_ != end_; shift += 7) {
    const uint8_t byte = *cursor_++;
    value |= uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return value;
  }
  throw DecodeError("a record is cut short");
}

inline uint32_t EventDecoder::ShapeId(uint64_t id) const {
  if (id == kNewestShape) id = shapes_.size();
  if (id == 0 || id > shapes_.size()) throw DecodeError("a record uses an undefined shape");
  return static_cast<uint32_t>(id);
}

void EventDecoder::Start(std::string_view events, uint64_t begin_ticks) {
  cursor_ = reinterpret_cast<const uint8_t*>(events.data());
  end_ = cursor_ + events.size();
  ticks_ = begin_ticks;
  last_request_ = 0;
  unlisted_receives_ = 0;
  shapes_.clear();
  shape_channels_.clear();
  next_numbers_.clear();
  channels_.clear();
  open_shapes_.clear();
  open_at_start_.clear();

  while (cursor_ != end_) {
    const uint8_t* const record = cursor_;
    const uint64_t head = Varint();
    if (head == Head(Opcode::kDefineShape)) {
      DefineShape();
    } else if (head == Head(Opcode::kOpenRequest)) {
      const uint64_t request = ReadOpenRequest();
      open_at_start_.push_back({request, shapes_[open_shapes_[request] - 1]});
    } else if (head == Head(Opcode::kUnlistedReceives)) {
      unlisted_receives_ = Varint();
    } else {
      cursor_ = record;
      return;
    }
  }
}

bool EventDecoder::Next(Event& event) {
  if (cursor_ == end_) return false;
  event.steps.clear();
  event.polls.clear();
  event.inner_ticks = 0;
  const uint64_t head = Varint();
  if (!StartsEvent(head)) throw DecodeError("a record belongs to no call");
  if (head == Head(Opcode::kPolls)) {
    ReadPolls(event);
  } else {
    ReadCall(head, event);
  }
  ticks_ = event.end_ticks;
  if (detail_ == Detail::kSteps) {
    ReadDetails(event);
  } else {
    SkipDetails();
  }
  return true;
}

void EventDecoder::DefineShape() {
  Shape shape;
  shape.site = static_cast<uint32_t>(Varint());
  const uint64_t kind = Varint();
  shape.action = static_cast<Action>(kind & ((1U << kActionBits) - 1));
  shape.flags = static_cast<uint8_t>(kind >> kActionBits);
  shape.communicator = static_cast<uint32_t>(Varint());
  shape.peer = Unshift(Varint(), kUnknownPeer);
  shape.bytes = Varint() - 1;
  Channel channel{shape.communicator, shape.action, kNoPeer, kNoTag};
  if (shape.action == Action::kCollective) {
    shape.received_bytes = Varint() - 1;
  } else {
    shape.tag = Unshift(Varint(), kAnyTag);
    channel.peer = shape.peer;
    channel.tag = shape.tag;
  }
  const auto [entry, added] = channels_.emplace(channel, next_numbers_.size());
  if (added) next_numbers_.emplace_back();
  shape_channels_.push_back(entry->second);
  shapes_.push_back(shape);
}

uint64_t EventDecoder::ReadOpenRequest() {
  const uint64_t request = Varint();
  open_shapes_[request] = ShapeId(Varint());
  last_request_ = std::max(last_request_, request);
  return request;
}

inline void EventDecoder::ReadCall(uint64_t head, Event& event) {
  event.kind = head == Head(Opcode::kContinuedCall) ? Event::Kind::kContinued : Event::Kind::kCall;
  if ((head & 1) != 0) {
    AddStep(ShapeId(head >> 1), event);
    event.begin_ticks = Advance(ticks_, Varint());
    event.end_ticks = Advance(event.begin_ticks, Varint());
    return;
  }
  AddStep(ShapeId(Varint()), event);
  const uint64_t back = Varint();
  const uint64_t duration = Varint();
  if (back > ticks_) throw DecodeError("a time is out of range");
  event.begin_ticks = ticks_ - back;
  event.end_ticks = Advance(event.begin_ticks, duration);
  if (event.kind == Event::Kind::kCall) event.inner_ticks = std::min(Varint(), duration);
}

void EventDecoder::ReadPolls(Event& event) {
  event.kind = Event::Kind::kPolls;
  event.begin_ticks = Advance(ticks_, Varint());
  event.end_ticks = Advance(event.begin_ticks, Varint());
  const uint64_t shapes = Varint();
  if (shapes == 0 || shapes > PollRun::kMaxShapes) throw DecodeError("a run of polls is malformed");
  // A process killed while it updated a run can leave the time one poll ahead of the end.
  uint64_t room = event.end_ticks - event.begin_ticks;
  for (uint64_t i = 0; i < shapes; ++i) {
    const uint32_t shape = ShapeId(Varint());
    const uint64_t calls = Varint();
    const uint64_t ticks = std::min(Varint(), room);
    room -= ticks;
    event.polls.push_back({shape, calls, ticks});
  }
}

inline void EventDecoder::ReadDetails(Event& event) {
  while (cursor_ != end_) {
    const uint8_t* const record = cursor_;
    const uint64_t head = Varint();
    if (StartsEvent(head)) {
      cursor_ = record;
      break;
    }
    if (head == Head(Opcode::kDefineShape)) {
      DefineShape();
      continue;
    }
    if (event.steps.empty()) throw DecodeError("a record belongs to no call");
    Step& step = event.steps.back();
    if ((head & 2) != 0) {
      CloseStep(step);
      AddCompletion(head >> 2, event);
      continue;
    }
    switch (head) {
      case Head(Opcode::kStep):
        CloseStep(step);
        AddStep(ShapeId(Varint()), event);
        break;
      case Head(Opcode::kNumber):
        step.number = static_cast<uint32_t>(Varint());
        break;
      case Head(Opcode::kRequestId):
        step.request = Varint();
        break;
      case Head(Opcode::kOpenRequest):
        ReadOpenRequest();
        break;
      case Head(Opcode::kStatus):
        step_shape_ = ShapeId(Varint());
        step.shape = shapes_[step_shape_ - 1];
        break;
      case Head(Opcode::kOutcome):
        step.outcome = static_cast<Outcome>(Varint());
        break;
      default:
        throw DecodeError("a record is of an unknown kind");
    }
  }
  if (!event.steps.empty()) CloseStep(event.steps.back());
}

inline void EventDecoder::SkipDetails() {
  while (cursor_ != end_ && !StartsEvent(*cursor_)) {
    const uint64_t head = Varint();
    if ((head & 2) != 0) continue;
    if (head == Head(Opcode::kDefineShape)) {
      DefineShape();
      continue;
    }
    // The others have one number, and this has two.
    if (head == Head(Opcode::kOpenRequest)) Varint();
    Varint();
  }
}

inline void EventDecoder::AddStep(uint32_t shape, Event& event) {
  Step& step = event.steps.emplace_back();
  step.shape = shapes_[shape - 1];
  step_shape_ = shape;
  if ((step.shape.flags & kPosts) != 0) {
    step.stage = Step::Stage::kPosted;
    step.request = last_request_ + 1;
  }
}

inline void EventDecoder::AddCompletion(uint64_t age, Event& event) {
  const auto open = open_shapes_.find(last_request_ - age);
  if (open == open_shapes_.end()) throw DecodeError("a completion names no open request");
  Step& step = event.steps.emplace_back();
  step_shape_ = open->second;
  step.shape = shapes_[step_shape_ - 1];
  step.stage = Step::Stage::kCompleted;
  step.request = open->first;
  // By iterator, an unoptimised build would search the emptied table for the next entry.
  open_shapes_.erase(step.request);
}

// A step's request id and number are settled only once the records that amend it have been read.
inline void EventDecoder::CloseStep(Step& step) {
  if (step.stage == Step::Stage::kPosted) {
    last_request_ = std::max(last_request_, step.request);
    open_shapes_[step.request] = step_shape_;
  }
  if (!TakesNumber(step)) return;
  std::optional<uint32_t>& next = next_numbers_[shape_channels_[step_shape_ - 1]];
  if (!step.number) step.number = next;
  if (step.number) next = *step.number + 1;
}

}  // namespace libprof
