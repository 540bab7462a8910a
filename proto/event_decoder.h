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
#include "proto/request_map.h"

namespace libprof {

class DecodeError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A shape as a decoder keeps it. It stays where it is until the decoder starts another chunk.
struct DefinedShape : Shape {
  uint32_t site_index = 0;  // For the decoder's owner to set.
  uint32_t channel = 0;     // The decoder's own.
};

// One thing that a call did.
struct Operation {
  enum class Stage : uint8_t { kWhole, kPosted, kCompleted, kUnfinished };

  // For a completion: as posted, but with the peer, tag and size that arrived.
  const DefinedShape* shape = nullptr;
  uint64_t request = 0;  // Counts from 1 in the process's posting order.
  // Its place on its channel, if `is_numbered`: sends in the order that their calls returned,
  // receives in the order that they completed, collectives per communicator. It wraps.
  uint32_t number = 0;
  bool is_numbered = false;
  Stage stage = Stage::kWhole;
  Outcome outcome = Outcome::kDone;

  std::optional<uint32_t> Number() const {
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

  // `events` must outlive the decoding.
  void Start(std::string_view events, uint64_t begin_ticks);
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
  Bytes ReadOpenRequest(Bytes bytes, OpenRequest& open);
  Bytes ReadRareEvent(Bytes bytes, uint64_t head, EventBatch& batch);
  Bytes ReadPolls(Bytes bytes, EventBatch& batch);
  Bytes ReadDetails(Bytes bytes, Operation* operation, EventBatch& batch);
  Bytes ReadRareDetail(Bytes bytes, uint64_t head, Operation*& operation, EventBatch& batch);
  Bytes SkipDetails(Bytes bytes);
  Operation* AddOperation(uint64_t shape, EventBatch& batch) const;
  Operation* AddCompletion(uint64_t age, EventBatch& batch);
  void Close(Operation& operation);

  Detail detail_;
  Resolve resolve_;
  Bytes rest_;
  uint64_t ticks_ = 0;
  uint64_t last_request_ = 0;
  uint64_t unlisted_receives_ = 0;
  std::vector<const DefinedShape*> shapes_;            // Id n is at n - 1.
  std::vector<std::optional<uint32_t>> next_numbers_;  // By DefinedShape::channel.
  RequestMap<const DefinedShape*> open_shapes_;
  std::deque<DefinedShape> defined_;
  tsl::robin_map<Channel, uint32_t, ChannelHash> channels_;
  std::vector<OpenRequest> open_at_start_;
};

}  // namespace libprof
