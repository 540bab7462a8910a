// Reads the event stream of one chunk, with no knowledge of any other.
#pragma once

#include <tsl/robin_map.h>

#include <deque>
#include <functional>
#include <optional>
#include <stdexcept>
#include <string_view>
#include <vector>

#include "proto/events.h"
#include "proto/numbers.h"
#include "proto/request_map.h"

namespace libprof {

class DecodeError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A shape as a decoder keeps it. It stays where it is at least until the next batch.
struct DefinedShape : Shape {
  uint32_t site_index = 0;  // For the decoder's owner to set.
  // The decoder's own.
  uint32_t channel = 0;
  uint32_t pattern = 0;  // Not 0 if it varies, or is one use of a shape that does.
  bool shares_counter = false;
};

// One thing that a call did.
struct Operation {
  enum class Stage : uint8_t { kWhole, kPosted, kCompleted, kUnfinished };

  // For a completion: as posted, but with the peer, tag and size that arrived.
  const DefinedShape* shape = nullptr;
  uint64_t request = 0;  // Unique in the process, and rising in the thread that posts it.
  // Its place on its channel, if `is_numbered`: sends in the order that their calls returned,
  // receives in the order that they completed, collectives per communicator. See numbers.h.
  uint64_t number = 0;
  bool is_numbered = false;
  Stage stage = Stage::kWhole;
  Outcome outcome = Outcome::kDone;

  std::optional<uint64_t> Number() const {
    return is_numbered ? std::optional(number) : std::nullopt;
  }
};

// The polls from one site, in a run of polls that found nothing.
struct Polls {
  const DefinedShape* shape = nullptr;
  uint64_t calls = 0;
  uint64_t ticks = 0;  // Inside the calls.
};

enum class EventKind : uint8_t {
  kCall,
  kContinued,  // More operations of the call that ended the chunk before. Not a call of its own.
  kPolls,
  kUnfinished,  // The call that the thread was in. Comes from a buffer's header, not a stream.
};

// Consecutive events, in columns. A column may be longer than `size`.
struct EventBatch {
  size_t size = 0;
  std::vector<EventKind> kinds;
  std::vector<uint64_t> begin_ticks;
  std::vector<uint64_t> end_ticks;
  // In calls made from inside this one, which precede it in the stream.
  std::vector<uint64_t> inner_ticks;
  // Event n has the entries from the nth of these up to the next. A call's first operation is the
  // call itself, and a run of polls has none.
  std::vector<uint32_t> first_operation;
  std::vector<uint32_t> first_polls;
  std::vector<Operation> operations;
  std::vector<Polls> polls;
  // By event, for each run of polls and each call with kFoundNothing whose trace tells it.
  std::vector<std::pair<uint32_t, Polled>> polled;

  // Null if that is not known.
  const Polled* PolledAt(size_t event) const;

  // Empties it, with room for that many events.
  void Reset(size_t events);
};

struct OpenRequest {
  uint64_t request = 0;
  Shape shape;
};

// Throws DecodeError on a malformed stream.
class EventDecoder {
 public:
  // kCalls is faster. It gives each call's first operation alone, with no number.
  enum class Detail : uint8_t { kOperations, kCalls };
  // Sees each shape as it is defined, and may check or change its ids.
  using Resolve = std::function<void(DefinedShape&)>;

  explicit EventDecoder(Detail detail = Detail::kOperations, Resolve resolve = {})
      : detail_(detail), resolve_(std::move(resolve)) {}

  // `events` must outlive the decoding. The others are the Chunk's fields.
  void Start(std::string_view events, uint64_t begin_ticks, bool shares_counters = false);
  bool AtEnd() const { return rest_.at == rest_.end; }
  void SkipRest() { rest_.at = rest_.end; }
  // Fills `batch` with up to `limit` events. If it throws, the batch has those before the fault.
  void Decode(EventBatch& batch, size_t limit);

  // The receives open when the chunk began, and how many more there was no room to list.
  const std::vector<OpenRequest>& open_at_start() const { return open_at_start_; }
  uint64_t unlisted_receives() const { return unlisted_receives_; }
  // One that has been defined.
  const DefinedShape& ShapeOf(uint64_t id) const;

 private:
  // The hot loops work on a copy, which stays in registers.
  struct Bytes {
    const uint8_t* at = nullptr;
    const uint8_t* end = nullptr;

    uint64_t Varint();
    uint64_t Time();
    uint64_t Difference();
  };

  // A shape that varies, as it was last used and before it was resolved.
  struct Pattern {
    Shape shape;
    uint8_t varies = 0;
  };

  struct Channel {
    uint32_t communicator;
    Action action;
    int32_t peer;
    int32_t tag;

    bool operator==(const Channel&) const = default;
  };
  struct ChannelHash {
    size_t operator()(const Channel& channel) const noexcept;
  };

  template <Detail kDetail>
  void DecodeAs(EventBatch& batch, size_t limit);
  // These return what is left of the bytes.
  Bytes DefineShape(Bytes bytes);
  Bytes ReadDefinition(Bytes bytes, uint64_t head);
  Bytes ReadPolled(Bytes bytes);
  Bytes ReadOpenRequest(Bytes bytes, OpenRequest& open);
  Bytes ReadRareEvent(Bytes bytes, uint64_t head, EventBatch& batch);
  Bytes ReadPolls(Bytes bytes, EventBatch& batch);
  Bytes ReadDetails(Bytes bytes, Operation* operation, EventBatch& batch);
  Bytes ReadRareDetail(Bytes bytes, uint64_t head, Operation*& operation, EventBatch& batch);
  Bytes SkipDetails(Bytes bytes);
  Bytes SkipRareDetail(Bytes bytes, uint64_t head);
  Bytes Vary(Bytes bytes, const DefinedShape*& shape);
  // For a record that has named the shape, and has no more but its differences.
  const DefinedShape* Use(uint64_t id, Bytes& bytes);
  void Settle(DefinedShape& shape);
  void Spend(const DefinedShape* shape);
  Operation* AddOperation(uint64_t shape, Bytes& bytes, EventBatch& batch);
  Operation* AddCompletion(uint64_t request, EventBatch& batch);
  void NotePolled(EventBatch& batch) const;
  void Close(Operation& operation);

  Detail detail_;
  Resolve resolve_;
  Bytes rest_;
  uint64_t ticks_ = 0;
  bool shares_counters_ = false;
  uint64_t last_shape_ = 0;  // Of a call or a further operation.
  uint64_t last_request_ = 0;
  uint64_t last_completed_ = 0;
  std::optional<Polled> polled_;  // As it is stored.
  Shape newest_;                  // Before it was resolved.
  std::vector<Pattern> patterns_;
  // Each use of one is a shape of its own, whose place is used again when no batch and no open
  // request has it any more.
  std::vector<DefinedShape*> spent_;
  std::vector<DefinedShape*> spare_;
  uint64_t unlisted_receives_ = 0;
  std::vector<const DefinedShape*> shapes_;            // Id n is at n - 1.
  std::vector<std::optional<uint64_t>> next_numbers_;  // By DefinedShape::channel.
  RequestMap<const DefinedShape*> open_shapes_;
  std::deque<DefinedShape> defined_;
  tsl::robin_map<Channel, uint32_t, ChannelHash> channels_;
  std::vector<OpenRequest> open_at_start_;
};

}  // namespace libprof
