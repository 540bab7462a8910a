#pragma once

#include <deque>

#include "merge/read/thread_reader.h"

namespace libprof {

// The part of `busy_ns`, spread evenly over its stretch, that lies between the other two times.
int64_t Overlap(int64_t begin_ns, int64_t end_ns, int64_t busy_ns, int64_t from_ns, int64_t to_ns);

// One thread's time in MPI calls, read as it is asked for.
class MpiTime {
 public:
  // `context` should be one whose warnings and progress do not count.
  MpiTime(const RankTrace& rank, uint32_t os_thread_id, ReadContext& context);

  // Each stretch must come after the one before.
  int64_t Between(int64_t begin_ns, int64_t end_ns);

 private:
  bool Advance();

  const RankTrace& rank_;
  ReadContext& context_;
  std::deque<const ThreadTrace*> threads_;  // The system may give an id out again.
  std::unique_ptr<SliceReader> reader_;
  bool has_event_ = false;
};

}  // namespace libprof
