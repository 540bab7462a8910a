#pragma once

#include "merge/read/activity_index.h"
#include "merge/read/leftovers.h"
#include "merge/read/segments.h"

namespace libprof {

// Collects one process's frames into its RankTrace, and counts what is missing.
class Indexer {
 public:
  // A stretch of a file that is left unread, but for its first frame.
  struct Skip {
    uint64_t begin = 0;
    uint64_t end = 0;
  };

  // The trace's path and process must be set.
  Indexer(RankTrace& trace, bool keeps_paused, std::vector<std::string>& warnings)
      : trace_(trace), keeps_paused_(keeps_paused), warnings_(warnings) {}

  // `skips` are in order. With `hold`, the messages are kept in memory.
  void ReadFrames(const File& file, std::optional<uint32_t> segment_file,
                  std::span<const Skip> skips, bool hold);
  void AddDropped(const SegmentInfo& newest);
  // After the frames.
  void AddLeftovers(Leftovers leftovers);
  void Finish();

 private:
  struct Thread {
    ThreadTrace trace;
    std::map<uint64_t, ChunkEntry> chunks;
    std::optional<uint64_t> unsealed;  // The sequence of the chunk that is only in its buffer.
    uint64_t paused_calls = 0;
  };
  struct Damage {
    uint64_t inner_bytes = 0;
    uint64_t trailing_bytes = 0;
    std::optional<std::string> limit;  // That a frame was past.
  };

  void AddFrame(const FrameView& frame, FileRange place, Damage& damage);
  void AddEnding(const pb::Ending& ending);
  bool AddSnapshot(BufferSnapshot& snapshot);
  bool MayBeInTotals(bool has_later_frame) const;
  void AddActivities(FileRange place);
  bool AddChunk(FileRange place);
  void AddCommunicators();
  void NoteProgress(const pb::ClockPoint& clock, uint64_t unrecorded_calls);
  bool HasEnded() const;
  bool WarnOfDamage();

  RankTrace& trace_;
  const bool keeps_paused_;
  std::vector<std::string>& warnings_;
  std::map<uint32_t, Thread> threads_;
  std::map<std::optional<uint32_t>, Damage> damage_;  // By file.
  pb::Chunk chunk_;
  pb::Activities activities_;
  ActivityIndexer activity_indexer_;
  bool has_appendix_ = false;
  uint64_t stated_calls_ = 0;
  uint64_t stated_paused_calls_ = 0;  // By the process, with those of threads that ended paused.
  uint64_t unrecorded_calls_ = 0;
};

}  // namespace libprof
