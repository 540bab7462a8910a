// A loop of polls that does no work is a way to wait.
#pragma once

#include <set>

#include "merge/model/run.h"
#include "merge/model/slices.h"

namespace libprof {

// The sites before whose polls a thread sleeps, as its track and an index into RankTrace::sites.
using SleepingPolls = std::set<std::pair<uint32_t, uint32_t>>;

// Of a slice that is polls and nothing else.
struct EmptyPolls {
  // More time than this between two polls is work, unless it is sleep.
  static constexpr int64_t kWorkNs = 3000;
  // And less than this is only the loop itself.
  static constexpr int64_t kBareLoopNs = 300;

  uint32_t site_index = 0;  // Of the first.
  int64_t count = 0;
  int64_t inside_ns = 0;
  int64_t outside_ns = 0;

  // Nothing for any other slice.
  static std::optional<EmptyPolls> Of(const Slice& slice, const RankTrace& rank,
                                      const Catalog& catalog);

  bool IsBare() const { return outside_ns / kBareLoopNs < count; }
  bool IsTight() const { return outside_ns / kWorkNs < count; }
};

// Follows one thread's polls, to tell the one that succeeds how long their loop had waited.
class PollLoop {
 public:
  PollLoop(const RankTrace& rank, const Catalog& catalog, uint32_t track,
           const SleepingPolls& sleeping)
      : rank_(rank), catalog_(catalog), track_(track), sleeping_(sleeping) {}

  // For each slice in turn: if it is such a poll, the time without work in those that lead up to
  // it.
  int64_t IdleBefore(const Slice& slice);
  // At a gap in the trace.
  void Forget() { loop_ = {}; }

 private:
  bool Sleeps(uint32_t site_index) const { return sleeping_.contains({track_, site_index}); }
  // The waiting up to then, if the loop goes on that far.
  std::optional<int64_t> IdleUntil(int64_t ns, uint32_t site_index) const;

  const RankTrace& rank_;
  const Catalog& catalog_;
  const uint32_t track_;
  const SleepingPolls& sleeping_;
  EmptyPolls loop_;  // So far, with the site of its latest slice.
  int64_t idle_ns_ = 0;
  int64_t end_ns_ = 0;
};

inline bool HasPolls(const RankTrace& rank, const Catalog& catalog) {
  return std::ranges::any_of(rank.sites,
                             [&](uint32_t site) { return IsPoll(catalog.RoleAt(site)); });
}

}  // namespace libprof
