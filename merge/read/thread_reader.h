#pragma once

#include "merge/read/read_context.h"
#include "proto/event_decoder.h"

namespace libprof {

// An Event on the run's clock. Its steps' sites and communicators are the Catalog's, and so is the
// site in each PollCount::shape.
struct RunEvent : Event {
  int64_t begin_ns = 0;
  int64_t end_ns = 0;
  uint64_t first_step = 0;  // How many steps the thread had before.
  uint32_t thread = 0;      // An index into the rank's threads. Set by a Sweep.
  int64_t inner_ns = 0;
};

// Streams one thread's events in the order that they ended. It holds one chunk and no open file.
class ThreadReader {
 public:
  // What the chunks before event() no longer tell.
  struct Resumption {
    std::vector<OpenRequest> open_receives;
    uint64_t unlisted_receives = 0;
    bool unforeseen = false;  // The gap is not one that RankTrace::has_gaps announced.
  };

  ThreadReader(const RankTrace& rank, const ThreadTrace& thread, ReadContext& context,
               EventDecoder::Detail detail = EventDecoder::Detail::kSteps);

  // False at the end.
  bool Next();
  const RunEvent& event() const { return event_; }
  void SetThread(uint32_t index) { event_.thread = index; }

  // Set if event() is the first after a gap.
  const std::optional<Resumption>& resumption() const { return resumption_; }

 private:
  struct KnownModule {
    uint32_t id = 0;  // The Catalog's.
    uint64_t load_bias = 0;
    uint64_t begin_address = 0;
  };

  bool NextInChunk();
  void LoadChunk(const ChunkPlace& place);
  void Translate(Shape& shape) const;
  Shape ShapeOf(const OpenCall& open);
  Shape RepeatedShape(Shape shape) const;
  bool TakeOpenCall();

  const RankTrace& rank_;
  const ThreadTrace& thread_;
  ReadContext& context_;

  size_t next_chunk_ = 0;
  uint64_t next_sequence_ = 0;
  uint64_t unread_calls_ = 0;  // In this chunk.
  bool failed_ = false;        // A chunk would not decode.
  bool open_call_taken_ = false;
  std::string events_;
  EventDecoder decoder_;
  std::vector<uint32_t> sites_;                       // By the chunk's id.
  tsl::robin_map<uint32_t, uint32_t> communicators_;  // By the chunk's id.
  std::map<uint64_t, KnownModule> modules_;           // For the open call, by end address.
  uint64_t steps_ = 0;
  RunEvent event_;
  std::optional<Resumption> resumption_;
};

}  // namespace libprof
