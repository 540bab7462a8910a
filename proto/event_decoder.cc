#include "proto/event_decoder.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>
#include <protozero/varint.hpp>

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

[[noreturn, gnu::noinline]] void Refuse(const char* fault) { throw DecodeError(fault); }

uint64_t Advance(uint64_t ticks, uint64_t by) {
  if (ticks + by < ticks) Refuse("a time is out of range");
  return ticks + by;
}

// How many records a head stands for, if it is one of the series that begins at `first`.
uint64_t SeriesLength(uint64_t head, Opcode first) {
  const uint64_t more = (head - Head(first)) >> 2;
  return (head & 3) == 0 && more < kMaxInSeries ? more + 1 : 0;
}

bool IsDefinition(uint64_t head) {
  return head == Head(Opcode::kDefineShape) || head == Head(Opcode::kVaries) ||
         head == Head(Opcode::kPolled);
}

int32_t Changed(int32_t value, uint64_t difference, int32_t lowest) {
  return Unshift(static_cast<uint64_t>(int64_t{value} - lowest) + difference, lowest);
}

// Of a shape whose operations take no number.
constexpr uint32_t kNoChannel = ~uint32_t{0};

bool TakesNumber(const Operation& operation) {
  using enum Operation::Stage;
  return operation.shape->channel != kNoChannel && operation.outcome != Outcome::kCancelled &&
         operation.stage != (operation.shape->action == Action::kReceive ? kPosted : kCompleted);
}

}  // namespace

void EventBatch::Reset(size_t events) {
  size = 0;
  operations.clear();
  polls.clear();
  polled.clear();
  if (events <= kinds.size()) return;
  kinds.resize(events);
  for (auto* column : {&begin_ticks, &end_ticks, &inner_ticks}) column->resize(events);
  for (auto* column : {&first_operation, &first_polls}) column->resize(events + 1);
}

const Polled* EventBatch::PolledAt(size_t event) const {
  const auto found =
      std::ranges::lower_bound(polled, event, {}, &std::pair<uint32_t, Polled>::first);
  return found != polled.end() && found->first == event ? &found->second : nullptr;
}

size_t EventDecoder::ChannelHash::operator()(const Channel& channel) const noexcept {
  return HashWords(
      {uint64_t{channel.communicator} << 8 | static_cast<uint8_t>(channel.action),
       static_cast<uint64_t>(channel.peer) << 32 ^ static_cast<uint32_t>(channel.tag)});
}

[[gnu::always_inline]] inline uint64_t EventDecoder::Bytes::Varint() {
  if (at != end && *at < 0x80) [[likely]]
    return *at++;
  uint64_t value = 0;
  for (int shift = 0; shift < 64 && at != end; shift += 7) {
    const uint8_t byte = *at++;
    value |= uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return value;
  }
  Refuse("a record is cut short");
}

// A varint whose length cannot be predicted, so that a branch on each byte would be costly.
[[gnu::always_inline]] inline uint64_t EventDecoder::Bytes::Time() {
  static_assert(std::endian::native == std::endian::little);
  uint32_t word = 0;
  if (end - at < static_cast<ptrdiff_t>(sizeof word)) [[unlikely]]
    return Varint();
  std::memcpy(&word, at, sizeof word);
  const uint32_t stops = ~word & 0x80808080U;
  if (stops == 0) [[unlikely]]
    return Varint();
  at += std::countr_zero(stops) / 8 + 1;
  word &= stops ^ (stops - 1);
  word = (word & 0x007f007fU) | (word & 0x7f007f00U) >> 1;
  return (word & 0xffffU) | (word >> 16) << 14;
}

uint64_t EventDecoder::Bytes::Difference() {
  return static_cast<uint64_t>(protozero::decode_zigzag64(Varint()));
}

const DefinedShape& EventDecoder::ShapeOf(uint64_t id) const {
  if (id == kNewestShape) id = shapes_.size();
  if (id - 1 >= shapes_.size()) Refuse("a record uses an undefined shape");
  return *shapes_[id - 1];
}

void EventDecoder::Start(std::string_view events, uint64_t begin_ticks, bool shares_counters) {
  rest_.at = reinterpret_cast<const uint8_t*>(events.data());
  rest_.end = rest_.at + events.size();
  ticks_ = begin_ticks;
  shares_counters_ = shares_counters;
  last_shape_ = last_request_ = last_completed_ = 0;
  polled_.reset();
  patterns_.clear();
  spent_.clear();
  spare_.clear();
  unlisted_receives_ = 0;
  shapes_.clear();
  defined_.clear();
  next_numbers_.clear();
  channels_.clear();
  open_shapes_.Clear();
  open_at_start_.clear();
  for (Bytes bytes = rest_; !AtEnd(); rest_ = bytes) {
    const uint64_t head = bytes.Varint();
    if (IsDefinition(head)) {
      bytes = ReadDefinition(bytes, head);
    } else if (head == Head(Opcode::kOpenRequest)) {
      bytes = ReadOpenRequest(bytes, open_at_start_.emplace_back());
    } else if (head == Head(Opcode::kUnlistedReceives)) {
      unlisted_receives_ = bytes.Varint();
    } else {
      return;
    }
  }
}

[[gnu::always_inline]] inline const DefinedShape* EventDecoder::Use(uint64_t id, Bytes& bytes) {
  const DefinedShape* shape = &ShapeOf(id);
  if (shape->pattern == 0) [[likely]]
    return shape;
  const DefinedShape* varied = shape;
  bytes = Vary(bytes, varied);
  return varied;
}

[[gnu::always_inline]] inline void EventDecoder::Spend(const DefinedShape* shape) {
  if (shape->pattern != 0) [[unlikely]]
    spent_.push_back(const_cast<DefinedShape*>(shape));  // NOLINT(*-const-cast): Vary made it.
}

[[gnu::always_inline]] inline Operation* EventDecoder::AddOperation(uint64_t shape, Bytes& bytes,
                                                                    EventBatch& batch) {
  const DefinedShape* own = Use(last_shape_ = shape, bytes);
  const bool posts = (own->flags & kPosts) != 0;
  if (!posts || detail_ == Detail::kCalls) Spend(own);
  Operation& operation = batch.operations.emplace_back();
  operation.shape = own;
  operation.request = posts ? last_request_ + 1 : 0;
  operation.stage = posts ? Operation::Stage::kPosted : Operation::Stage::kWhole;
  return &operation;
}

[[gnu::always_inline]] inline Operation* EventDecoder::AddCompletion(uint64_t request,
                                                                     EventBatch& batch) {
  const DefinedShape* const* shape = open_shapes_.Take(last_completed_ = request);
  if (shape == nullptr) Refuse("a completion names no open request");
  Spend(*shape);
  Operation& operation = batch.operations.emplace_back();
  operation.shape = *shape;
  operation.request = request;
  operation.stage = Operation::Stage::kCompleted;
  return &operation;
}

// Its request id and number are settled only once the records that amend it have been read.
[[gnu::always_inline]] inline void EventDecoder::Close(Operation& operation) {
  const DefinedShape& shape = *operation.shape;
  if (operation.stage == Operation::Stage::kPosted)
    open_shapes_.Put(last_request_ = operation.request, &shape);
  if (!TakesNumber(operation)) return;
  std::optional<uint64_t>& next = next_numbers_[shape.channel];
  if (operation.is_numbered) {
    operation.number &= shape.shares_counter ? kChecksumMask : ~uint32_t{0};
    if (shape.shares_counter) operation.number |= kIsChecksum;
  } else {
    if (!next) return;
    operation.number = *next;
    operation.is_numbered = true;
  }
  next = NumberAfter(operation.number, shape.tag);
}

// `operation` is the event's last so far. It is null for a run of polls.
[[gnu::always_inline]] inline EventDecoder::Bytes EventDecoder::ReadDetails(Bytes bytes,
                                                                            Operation* operation,
                                                                            EventBatch& batch) {
  while (bytes.at != bytes.end && (*bytes.at & 1) == 0) {
    Bytes after = bytes;
    const uint64_t head = after.Varint();
    const bool has_age = (head & 2) != 0;
    uint64_t completions = has_age ? 1 : SeriesLength(head, Opcode::kNextCompletions);
    if (completions != 0 && operation != nullptr) {
      for (; completions != 0; --completions) {
        Close(*operation);
        operation =
            AddCompletion(has_age ? last_request_ - (head >> 2) : last_completed_ + 1, batch);
      }
      bytes = after;
    } else if (StartsEvent(head)) {
      break;
    } else {
      Operation* amended = operation;
      bytes = ReadRareDetail(after, head, amended, batch);
      operation = amended;
    }
  }
  if (operation != nullptr) Close(*operation);
  return bytes;
}

[[gnu::always_inline]] inline EventDecoder::Bytes EventDecoder::SkipDetails(Bytes bytes) {
  while (bytes.at != bytes.end && !StartsEvent(*bytes.at)) {
    const uint64_t head = bytes.Varint();
    if ((head & 2) == 0 && head < Head(Opcode::kNextOperations))
      bytes = SkipRareDetail(bytes, head);
  }
  return bytes;
}

EventDecoder::Bytes EventDecoder::SkipRareDetail(Bytes bytes, uint64_t head) {
  if (IsDefinition(head)) return ReadDefinition(bytes, head);
  const bool has_request = head == Head(Opcode::kOpenRequest) || head == Head(Opcode::kEndRequest);
  if (has_request) bytes.Varint();
  const uint64_t last = bytes.Varint();
  if (has_request || head == Head(Opcode::kOperation) || head == Head(Opcode::kStatus))
    Spend(Use(last, bytes));
  return bytes;
}

void EventDecoder::NotePolled(EventBatch& batch) const {
  if (!polled_ || detail_ == Detail::kCalls) return;
  Polled& polled = batch.polled.emplace_back(batch.size, *polled_).second;
  polled.newest = last_request_ - polled.newest;
}

template <EventDecoder::Detail kDetail>
void EventDecoder::DecodeAs(EventBatch& batch, size_t limit) {
  Bytes bytes = rest_;
  for (size_t at = 0; at < limit && bytes.at != bytes.end; batch.size = ++at) {
    const uint64_t head = bytes.Varint();
    Operation* operation = nullptr;
    if ((head & 1) != 0) [[likely]] {
      const uint64_t begin_ticks = Advance(ticks_, bytes.Time());
      batch.begin_ticks[at] = begin_ticks;
      batch.end_ticks[at] = ticks_ = Advance(begin_ticks, bytes.Time());
      batch.inner_ticks[at] = 0;
      batch.kinds[at] = EventKind::kCall;
      operation = AddOperation(head >> 1, bytes, batch);
      if ((operation->shape->flags & kFoundNothing) != 0) [[unlikely]]
        NotePolled(batch);
    } else {
      bytes = ReadRareEvent(bytes, head, batch);
      if (batch.kinds[at] != EventKind::kPolls) operation = &batch.operations.back();
    }
    bytes = kDetail == Detail::kCalls ? SkipDetails(bytes) : ReadDetails(bytes, operation, batch);
    batch.first_operation[at + 1] = static_cast<uint32_t>(batch.operations.size());
    batch.first_polls[at + 1] = static_cast<uint32_t>(batch.polls.size());
  }
  rest_ = bytes;
}

void EventDecoder::Decode(EventBatch& batch, size_t limit) {
  batch.Reset(limit);
  spare_.insert(spare_.end(), spent_.begin(), spent_.end());
  spent_.clear();
  if (detail_ == Detail::kCalls) return DecodeAs<Detail::kCalls>(batch, limit);
  DecodeAs<Detail::kOperations>(batch, limit);
}

EventDecoder::Bytes EventDecoder::ReadDefinition(Bytes bytes, uint64_t head) {
  if (head == Head(Opcode::kDefineShape)) return DefineShape(bytes);
  if (head == Head(Opcode::kPolled)) return ReadPolled(bytes);
  // A definition of its own, since an operation may point to the one before.
  DefinedShape& shape = defined_.emplace_back(ShapeOf(kNewestShape));
  patterns_.push_back({newest_, static_cast<uint8_t>(bytes.Varint())});
  shape.pattern = static_cast<uint32_t>(patterns_.size());
  shapes_.back() = &shape;
  return bytes;
}

EventDecoder::Bytes EventDecoder::DefineShape(Bytes bytes) {
  Shape shape;
  shape.site = static_cast<uint32_t>(bytes.Varint());
  const uint64_t kind = bytes.Varint();
  shape.action = static_cast<Action>(kind & ((1U << kActionBits) - 1));
  shape.flags = static_cast<uint8_t>(kind >> kActionBits);
  shape.communicator = static_cast<uint32_t>(bytes.Varint());
  shape.peer = Unshift(bytes.Varint(), kUnknownPeer);
  shape.bytes = bytes.Varint() - 1;
  if (shape.action == Action::kCollective) {
    shape.received_bytes = bytes.Varint() - 1;
  } else {
    shape.tag = Unshift(bytes.Varint(), kAnyTag);
  }
  DefinedShape defined{newest_ = shape};
  Settle(defined);
  shapes_.push_back(&defined_.emplace_back(defined));
  return bytes;
}

EventDecoder::Bytes EventDecoder::Vary(Bytes bytes, const DefinedShape*& shape) {
  auto& [last, varies] = patterns_[shape->pattern - 1];
  if ((varies & kPeerVaries) != 0) last.peer = Changed(last.peer, bytes.Difference(), kUnknownPeer);
  if ((varies & kTagVaries) != 0) last.tag = Changed(last.tag, bytes.Difference(), kAnyTag);
  if ((varies & kBytesVary) != 0) last.bytes += bytes.Difference();
  if ((varies & kReceivedBytesVary) != 0) last.received_bytes += bytes.Difference();
  if (spare_.empty()) spare_.push_back(&defined_.emplace_back());
  DefinedShape& varied = *spare_.back();
  spare_.pop_back();
  varied = {last};
  varied.pattern = shape->pattern;
  Settle(varied);
  shape = &varied;
  return bytes;
}

void EventDecoder::Settle(DefinedShape& shape) {
  shape.channel = kNoChannel;
  if (detail_ == Detail::kOperations && HasChannel(shape)) {
    Channel channel{shape.communicator, shape.action, kNoPeer, kNoTag};
    if (shape.action != Action::kCollective) {
      shape.shares_counter = shares_counters_ && shape.tag >= kCountedTags;
      channel.peer = shape.peer;
      channel.tag = shape.shares_counter ? CounterOf(shape.tag) : shape.tag;
    }
    const auto [entry, added] = channels_.try_emplace(channel, next_numbers_.size());
    if (added) next_numbers_.emplace_back();
    shape.channel = entry->second;
  }
  if (resolve_) resolve_(shape);
}

EventDecoder::Bytes EventDecoder::ReadPolled(Bytes bytes) {
  Polled& polled = polled_.emplace(Polled{.kinds = static_cast<uint32_t>(bytes.Varint())});
  if ((polled.kinds & Polled::kRequests) != 0) {
    polled.newest = bytes.Difference();
    polled.recent = bytes.Varint();
  }
  if ((polled.kinds & Polled::kMessages) != 0) {
    polled.peer = Unshift(bytes.Varint(), kUnknownPeer);
    polled.tag = Unshift(bytes.Varint(), kAnyTag);
  }
  return bytes;
}

EventDecoder::Bytes EventDecoder::ReadOpenRequest(Bytes bytes, OpenRequest& open) {
  open.request = bytes.Varint();
  const DefinedShape* shape = Use(bytes.Varint(), bytes);
  open.shape = static_cast<const Shape&>(*shape);
  open_shapes_.Put(open.request, shape);
  last_request_ = std::max(last_request_, open.request);
  return bytes;
}

EventDecoder::Bytes EventDecoder::ReadRareEvent(Bytes bytes, uint64_t head, EventBatch& batch) {
  const size_t at = batch.size;
  if (!StartsEvent(head)) Refuse("a record belongs to no call");
  batch.inner_ticks[at] = 0;
  if (head == Head(Opcode::kPolls)) return ReadPolls(bytes, batch);
  const bool is_call = head == Head(Opcode::kEnclosingCall);
  batch.kinds[at] = is_call ? EventKind::kCall : EventKind::kContinued;
  const uint64_t shape = bytes.Varint();
  const uint64_t back = bytes.Varint();
  const uint64_t duration = bytes.Varint();
  if (back > ticks_) Refuse("a time is out of range");
  batch.begin_ticks[at] = ticks_ - back;
  batch.end_ticks[at] = ticks_ = Advance(ticks_ - back, duration);
  if (is_call) batch.inner_ticks[at] = std::min(bytes.Varint(), duration);
  AddOperation(shape, bytes, batch);
  return bytes;
}

EventDecoder::Bytes EventDecoder::ReadPolls(Bytes bytes, EventBatch& batch) {
  const size_t at = batch.size;
  batch.kinds[at] = EventKind::kPolls;
  batch.begin_ticks[at] = Advance(ticks_, bytes.Varint());
  batch.end_ticks[at] = ticks_ = Advance(batch.begin_ticks[at], bytes.Varint());
  const uint64_t shapes = bytes.Varint();
  if (shapes == 0 || shapes > PollRun::kMaxShapes) Refuse("a run of polls is malformed");
  // A process killed while it updated a run can leave the time one poll ahead of the end.
  uint64_t room = batch.end_ticks[at] - batch.begin_ticks[at];
  for (uint64_t i = 0; i < shapes; ++i) {
    const DefinedShape& shape = ShapeOf(bytes.Varint());
    const uint64_t calls = bytes.Varint();
    const uint64_t ticks = std::min(bytes.Varint(), room);
    room -= ticks;
    batch.polls.push_back({&shape, calls, ticks});
  }
  NotePolled(batch);
  return bytes;
}

EventDecoder::Bytes EventDecoder::ReadRareDetail(Bytes bytes, uint64_t head, Operation*& operation,
                                                 EventBatch& batch) {
  if (IsDefinition(head)) return ReadDefinition(bytes, head);
  if (operation == nullptr) Refuse("a record belongs to no call");
  if (uint64_t left = SeriesLength(head, Opcode::kNextOperations); left != 0) {
    // More than fit into a buffer.
    if (batch.operations.size() > size_t{1} << 20) Refuse("a call has too many steps");
    for (; left != 0; --left) {
      if (ShapeOf(last_shape_ + 1).pattern != 0) Refuse("a series has a shape that varies");
      Close(*operation);
      operation = AddOperation(last_shape_ + 1, bytes, batch);
    }
    return bytes;
  }
  OpenRequest open;
  switch (head) {
    case Head(Opcode::kOperation):
      Close(*operation);
      operation = AddOperation(bytes.Varint(), bytes, batch);
      break;
    case Head(Opcode::kEndRequest):
      Close(*operation);
      open.request = bytes.Varint();
      operation = &batch.operations.emplace_back(Operation{.shape = Use(bytes.Varint(), bytes),
                                                           .request = open.request,
                                                           .stage = Operation::Stage::kCompleted});
      Spend(operation->shape);
      break;
    case Head(Opcode::kNumber):
      operation->number = bytes.Varint();
      operation->is_numbered = true;
      break;
    case Head(Opcode::kRequestId):
      operation->request = bytes.Varint();
      break;
    case Head(Opcode::kOpenRequest):
      return ReadOpenRequest(bytes, open);
    case Head(Opcode::kStatus):
      if (operation->stage == Operation::Stage::kPosted) Refuse("a posting has a status");
      Spend(operation->shape = Use(bytes.Varint(), bytes));
      break;
    case Head(Opcode::kOutcome):
      operation->outcome = static_cast<Outcome>(bytes.Varint());
      break;
    default:
      Refuse("a record is of an unknown kind");
  }
  return bytes;
}

}  // namespace libprof
