#include "merge/match/poll_loop.h"

namespace libprof {

std::optional<EmptyPolls> EmptyPolls::Of(const Slice& slice, const RankTrace& rank,
                                         const Catalog& catalog) {
  constexpr uint64_t kMaxCount = uint64_t{1} << 32;  // So that a forged count overflows no sum.
  const int64_t length_ns = slice.end_ns - slice.begin_ns;
  if (slice.kind == EventKind::kPolls && !slice.polls.empty()) {
    uint64_t count = 0;
    uint64_t ticks = 0;
    for (const Polls& polls : slice.polls) {
      count += polls.calls;
      ticks += polls.ticks;
    }
    const int64_t inside_ns = std::min(rank.scale.Length(ticks), length_ns);
    return EmptyPolls{slice.polls.front().shape->site_index,
                      static_cast<int64_t>(std::clamp<uint64_t>(count, 1, kMaxCount)), inside_ns,
                      length_ns - inside_ns};
  }
  // A poll that is far from the others is recorded as a call.
  if (slice.kind != EventKind::kCall || slice.operations.size() != 1 ||
      slice.shape().action != Action::kNone || !IsPoll(catalog.RoleAt(slice.shape().site)))
    return std::nullopt;
  return EmptyPolls{slice.shape().site_index, 1, length_ns};
}

std::optional<int64_t> PollLoop::IdleUntil(int64_t ns, uint32_t site_index) const {
  if (loop_.count == 0) return std::nullopt;
  const int64_t gap_ns = std::max<int64_t>(ns - end_ns_, 0);
  if (gap_ns <= EmptyPolls::kWorkNs || Sleeps(site_index)) return idle_ns_ + gap_ns;
  // A pause in a tight loop is an interruption, where one between two loops is the program's.
  const EmptyPolls with_gap{.count = loop_.count, .outside_ns = loop_.outside_ns + gap_ns};
  if (site_index != loop_.site_index || !with_gap.IsTight()) return std::nullopt;
  return idle_ns_ + (loop_.IsBare() ? gap_ns : 0);
}

int64_t PollLoop::IdleBefore(const Slice& slice) {
  if (slice.kind == EventKind::kContinued) return 0;
  const std::optional<EmptyPolls> polls = EmptyPolls::Of(slice, rank_, catalog_);
  if (!polls) {
    if (loop_.count == 0 || slice.operations.empty()) return 0;
    const DefinedShape& shape = slice.shape();
    const std::optional<int64_t> idle_ns = IsPoll(catalog_.RoleAt(shape.site))
                                               ? IdleUntil(slice.begin_ns, shape.site_index)
                                               : std::nullopt;
    loop_ = {};
    return idle_ns.value_or(0);
  }
  const std::optional<int64_t> before_ns = IdleUntil(slice.begin_ns, polls->site_index);
  if (!before_ns) loop_ = {};
  const bool is_all_idle = polls->IsBare() || Sleeps(polls->site_index);
  idle_ns_ = before_ns.value_or(0) + polls->inside_ns + (is_all_idle ? polls->outside_ns : 0);
  loop_ = {polls->site_index, loop_.count + polls->count, 0, loop_.outside_ns + polls->outside_ns};
  if (!is_all_idle && !polls->IsTight()) loop_ = {};
  end_ns_ = slice.end_ns;
  return 0;
}

}  // namespace libprof
