#include "merge/analyse/mpi_time.h"

namespace libprof {

int64_t Overlap(int64_t begin_ns, int64_t end_ns, int64_t busy_ns, int64_t from_ns, int64_t to_ns) {
  const int64_t shared_ns = std::min(end_ns, to_ns) - std::max(begin_ns, from_ns);
  if (shared_ns <= 0) return 0;
  if (busy_ns >= end_ns - begin_ns) return shared_ns;
  return TickScale::Clamp(static_cast<double>(shared_ns) * static_cast<double>(busy_ns) /
                          static_cast<double>(end_ns - begin_ns));
}

MpiTime::MpiTime(const RankTrace& rank, uint32_t os_thread_id, ReadContext& context)
    : rank_(rank), context_(context) {
  for (const ThreadTrace& thread : rank.threads) {
    if (thread.os_thread_id == os_thread_id) threads_.push_back(&thread);
  }
  has_event_ = Advance();
}

bool MpiTime::Advance() {
  while (!reader_ || !reader_->Next()) {
    reader_.reset();
    if (threads_.empty()) return false;
    reader_ = std::make_unique<SliceReader>(rank_, *threads_.front(), context_,
                                            ThreadReader::Detail::kCalls);
    threads_.pop_front();
  }
  return true;
}

int64_t MpiTime::Between(int64_t begin_ns, int64_t end_ns) {
  int64_t total_ns = 0;
  // Events come in the order that they ended, so a call from a callback is inside a later one.
  for (int64_t counted_ns = begin_ns; has_event_; has_event_ = Advance()) {
    const Slice slice = reader_->slice();
    int64_t busy_ns = slice.polls.empty() ? slice.end_ns - slice.begin_ns : 0;
    for (const Polls& polls : slice.polls) busy_ns += rank_.scale.Length(polls.ticks);
    total_ns += Overlap(slice.begin_ns, slice.end_ns, busy_ns, counted_ns, end_ns);
    counted_ns = std::max(counted_ns, slice.end_ns);
    if (slice.end_ns > end_ns) break;
  }
  return total_ns;
}

}  // namespace libprof
