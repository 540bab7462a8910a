#pragma once

#include "merge/model/intervals.h"
#include "merge/model/slices.h"
#include "merge/read/definitions.h"

namespace libprof {

// Some consecutive chunks of a thread, as indices into ThreadTrace::chunks.
struct ChunkRange {
  size_t first = 0;
  size_t last = ~size_t{0};   // One past.
  bool has_open_call = true;  // If it has the last chunk.

  // Those that may have a slice between the two times.
  static ChunkRange Between(const RankTrace& rank, const ThreadTrace& thread, int64_t begin_ns,
                            int64_t end_ns);
};

// Decodes one thread's chunks into batches. It holds one chunk and no open file.
class ThreadReader {
 public:
  using Detail = EventDecoder::Detail;

  ThreadReader(const RankTrace& rank, const ThreadTrace& thread, ReadContext& context,
               Detail detail = Detail::kOperations, ChunkRange chunks = {});
  ThreadReader(const ThreadReader&) = delete;
  ThreadReader& operator=(const ThreadReader&) = delete;

  // Fills `batch` with at least one slice and at most `limit`. False at the end.
  bool Read(SliceBatch& batch, size_t limit);

 private:
  void LoadChunk();
  void Resolve(DefinedShape& shape) const;
  void Finish(SliceBatch& batch);
  void NoteFault(const DecodeError& error);
  DefinedShape OpenShape() const;
  bool TakeOpenCall(SliceBatch& batch);

  EventDecoder decoder_;
  const RankTrace& rank_;
  const ThreadTrace& thread_;
  ReadContext& context_;
  size_t next_chunk_;
  size_t last_chunk_;
  uint64_t next_sequence_ = 0;
  uint64_t chunk_position_ = 0;  // Of the next chunk.
  uint64_t position_ = 0;
  int64_t chunk_begin_ns_ = 0;
  uint64_t unread_calls_ = 0;  // In this chunk.
  bool failed_ = false;        // A chunk would not decode.
  bool has_open_call_;
  bool has_recorded_open_call_ = false;
  std::optional<Resumption> resumption_;
  std::string events_;
  ChunkDefinitions definitions_;
  DefinedShape open_shape_;
};

// Reads one thread as ThreadReader does, but a slice at a time.
class SliceReader {
 public:
  static constexpr size_t kBatchSlices = 32;

  SliceReader(const RankTrace& rank, const ThreadTrace& thread, ReadContext& context,
              ThreadReader::Detail detail = ThreadReader::Detail::kOperations,
              ChunkRange chunks = {})
      : reader_(rank, thread, context, detail, chunks) {
    // The chunks that the caller skips are no gap in the trace.
    if (chunks.first != 0) last_batch_end_ns_ = kNeverNs;
  }

  // False at the end.
  bool Next() {
    if (++at_ < batch_.size) return true;
    if (batch_.size != 0) last_batch_end_ns_ = batch_.end_ns[batch_.size - 1];
    at_ = 0;
    return reader_.Read(batch_, kBatchSlices);
  }
  Slice slice() const { return batch_[at_]; }
  // Not null if slice() is the first after a gap.
  const Resumption* resumption() const {
    return at_ == 0 && batch_.resumption ? &*batch_.resumption : nullptr;
  }
  // The time just before slice() whose calls are not in the trace, if there is any. A gap before
  // the thread's first slice is taken to begin at `start_ns`.
  std::optional<Interval> GapBefore(int64_t start_ns) const {
    if (resumption() == nullptr) return std::nullopt;
    const Interval gap{last_batch_end_ns_.value_or(start_ns), batch_.begin_ns.front()};
    return gap.begin_ns < gap.end_ns ? std::optional(gap) : std::nullopt;
  }

 private:
  size_t at_ = 0;
  std::optional<int64_t> last_batch_end_ns_;
  SliceBatch batch_;
  ThreadReader reader_;
};

}  // namespace libprof
