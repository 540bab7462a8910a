// Reads the event stream of one chunk, with no knowledge of any other.
#pragma once

#include <tsl/robin_map.h>

#include <optional>
#include <stdexcept>
#include <string_view>
#include <vector>

#include "proto/events.h"

namespace libprof {

class DecodeError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// One thing that a call did.
struct Step {
  enum class Stage : uint8_t { kWhole, kPosted, kCompleted, kUnfinished };

  Shape shape;  // For a completion: as posted, but with the peer, tag and size that arrived.
  Stage stage = Stage::kWhole;
  Outcome outcome = Outcome::kDone;
  uint64_t request = 0;  // Counts from 1 in the process's posting order.
  // The step's place on its channel: sends in the order that their calls returned, receives in
  // the order that they completed, collectives per communicator. It wraps.
  std::optional<uint32_t> number;

  bool operator==(const Step&) const = default;
};

struct Event {
  enum class Kind : uint8_t {
    kCall,
    kContinued,  // More steps of the call that ended the chunk before. Not a call of its own.
    kPolls,
    kUnfinished,  // The call that the thread was in. Comes from a buffer's header, not a stream.
  };

  Kind kind = Kind::kCall;
  uint64_t begin_ticks = 0;
  uint64_t end_ticks = 0;
  uint64_t inner_ticks = 0;  // In calls made from inside this one, which precede it in the stream.
  std::vector<Step> steps;   // steps[0] is the call itself. Empty for polls.
  std::vector<PollCount> polls;

  bool operator==(const Event&) const = default;
};

struct OpenRequest {
  uint64_t request = 0;
  Shape shape;
};

// Throws DecodeError on a malformed stream. Site and communicator ids are not checked here.
class EventDecoder {
 public:
  // kCalls is faster. It gives each call's first step alone, with no request or number.
  enum class Detail : uint8_t { kSteps, kCalls };

  explicit EventDecoder(Detail detail = Detail::kSteps) : detail_(detail) {}

  // `events` must outlive the decoding.
  void Start(std::string_view events, uint64_t begin_ticks);

  // False at the end. Reuses the memory of `event`.
  bool Next(Event& event);

  // The receives open when the chunk began, and how many more there was no room to list.
  const std::vector<OpenRequest>& open_at_start() const { return open_at_start_; }
  uint64_t unlisted_receives() const { return unlisted_receives_; }

  // Shapes defined so far; id n is at n - 1.
  const std::vector<Shape>& shapes() const { return shapes_; }

 private:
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

  uint64_t Varint();

  uint32_t ShapeId(uint64_t id) const;
  void DefineShape();
  uint64_t ReadOpenRequest();
  void ReadCall(uint64_t head, Event& event);
  void ReadPolls(Event& event);
  void ReadDetails(Event& event);
  void SkipDetails();
  void AddStep(uint32_t shape, Event& event);
  void AddCompletion(uint64_t age, Event& event);
  void CloseStep(Step& step);

  Detail detail_;
  const uint8_t* cursor_ = nullptr;
  const uint8_t* end_ = nullptr;
  uint64_t ticks_ = 0;
  uint64_t last_request_ = 0;
  uint32_t step_shape_ = 0;  // The id behind the step being read.
  uint64_t unlisted_receives_ = 0;
  std::vector<Shape> shapes_;
  std::vector<uint32_t> shape_channels_;  // Parallel to shapes_: an index into next_numbers_.
  std::vector<std::optional<uint32_t>> next_numbers_;
  tsl::robin_map<Channel, uint32_t, ChannelHash> channels_;
  tsl::robin_map<uint64_t, uint32_t> open_shapes_;  // By request.
  std::vector<OpenRequest> open_at_start_;
};

}  // namespace libprof
