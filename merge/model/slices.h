// What the threads did, as the readers hand it on.
#pragma once

#include <span>

#include "merge/model/tick_scale.h"
#include "proto/event_decoder.h"

namespace libprof {

// One row of a SliceBatch: a call, or a run of polls.
struct Slice {
  EventKind kind = EventKind::kCall;
  int64_t begin_ns = 0;
  int64_t end_ns = 0;
  int64_t inner_ns = 0;  // In calls made from inside it.
  uint64_t begin_ticks = 0;
  uint64_t end_ticks = 0;
  uint64_t inner_ticks = 0;
  std::span<const Operation> operations;  // The first is the call itself. Empty for polls.
  std::span<const Polls> polls;
  // Of its first operation. Positions rise along a thread, whichever of its chunks are read.
  uint64_t position = 0;
  const EventBatch* batch = nullptr;
  size_t row = 0;

  // What it asked about, if it found nothing and the trace tells.
  const Polled* polled() const { return batch->PolledAt(row); }
  const DefinedShape& shape() const { return *operations.front().shape; }
  int64_t OwnNs() const { return end_ns - begin_ns - inner_ns; }
};

// What the chunks before a gap in a thread's trace no longer tell.
struct Resumption {
  std::vector<OpenRequest> open_receives;
  uint64_t unlisted_receives = 0;
  bool unforeseen = false;  // The gap is not one that RankTrace::has_gaps announced.
};

// Consecutive events of one thread and one chunk, on the run's clock and in the order that they
// ended. In their shapes, sites and communicators are the Catalog's, peers are the run's ranks, and
// `site_index` is an index into RankTrace::sites. The shapes last until the thread's next batch.
struct SliceBatch : EventBatch {
  std::vector<int64_t> begin_ns;
  std::vector<int64_t> end_ns;
  std::vector<int64_t> inner_ns;
  uint64_t first_position = 0;
  int64_t chunk_begin_ns = 0;
  std::optional<Resumption> resumption;  // Set if the first slice comes after a gap.

  Slice operator[](size_t at) const {
    return {kinds[at],
            begin_ns[at],
            end_ns[at],
            inner_ns[at],
            begin_ticks[at],
            end_ticks[at],
            inner_ticks[at],
            {operations.data() + first_operation[at], operations.data() + first_operation[at + 1]},
            {polls.data() + first_polls[at], polls.data() + first_polls[at + 1]},
            first_position + first_operation[at],
            this,
            at};
  }
};

// Some rows of a batch, and whose they are.
struct SliceRange {
  uint32_t rank;  // An index into Run::ranks.
  uint32_t track;
  const SliceBatch& batch;
  size_t first;
  size_t last;  // One past.
};

// A stretch of time, and the Catalog's text or stack for what happened in it.
struct NamedSpan {
  int64_t begin_ns = 0;
  int64_t end_ns = 0;
  uint32_t id = 0;
};

}  // namespace libprof
