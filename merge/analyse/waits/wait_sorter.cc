#include "merge/analyse/waits/wait_sorter.h"

#include <numeric>
#include <queue>

#include "merge/analyse/waits/lanes.h"

namespace libprof {
namespace {

// Of two for one call. The order in which they come must not matter.
void KeepStronger(WaitState& kept, const WaitState& other) {
  const auto strength = [](const WaitState& wait) {
    return std::tuple(wait.kind != WaitKind::kLateReceiver, wait.until_ns, ~wait.cause, wait.kind);
  };
  if (strength(other) > strength(kept)) kept = other;
}

}  // namespace

// One lane's waits in order. They were found nearly so, and it holds only the blocks that overlap.
class WaitSorter::LaneMerger {
 public:
  LaneMerger(const WaitLog& log, uint32_t lane, const std::vector<int64_t>& earliest_ns)
      : log_(&log), lane_(lane), earliest_ns_(&earliest_ns), blocks_(earliest_ns.size()) {
    std::iota(blocks_.begin(), blocks_.end(), 0);
    std::ranges::sort(blocks_, std::greater(), [&](uint32_t block) { return earliest_ns[block]; });
  }

  const WaitState& wait() const { return wait_; }

  // False at the end.
  bool Next() {
    const int64_t free_ns = wait_.until_ns;
    while (LoadDue()) {
      wait_ = held_[next_++];
      while (next_ < held_.size() && held_[next_].begin_ns == wait_.begin_ns) {
        KeepStronger(wait_, held_[next_++]);
      }
      wait_.begin_ns = std::max(wait_.begin_ns, free_ns);
      if (wait_.until_ns > wait_.begin_ns) return true;
    }
    held_ = {};
    return false;
  }

 private:
  bool LoadDue() {
    while (!blocks_.empty() &&
           (next_ == held_.size() || (*earliest_ns_)[blocks_.back()] <= held_[next_].begin_ns)) {
      const std::vector<WaitState> rest(held_.begin() + static_cast<ptrdiff_t>(next_), held_.end());
      log_->Read(lane_, blocks_.back(), held_);
      blocks_.pop_back();
      held_.insert(held_.begin(), rest.begin(), rest.end());
      next_ = 0;
      if (!std::ranges::is_sorted(held_, {}, &WaitState::begin_ns)) {
        std::ranges::stable_sort(held_, {}, &WaitState::begin_ns);
      }
    }
    return next_ < held_.size();
  }

  const WaitLog* log_;
  uint32_t lane_;
  const std::vector<int64_t>* earliest_ns_;
  std::vector<uint32_t> blocks_;  // Still to be read; the next is last.
  std::vector<WaitState> held_;
  size_t next_ = 0;
  WaitState wait_{.until_ns = kLongAgoNs};
};

void WaitSorter::Share(Courier& courier) {
  to_leader_ = courier.AddRoute<WaitState>([this](const WaitState& wait) { Add(wait); });
  if (courier.team().leads()) to_leader_ = nullptr;
}

void WaitSorter::Add(const WaitState& wait) {
  if (wait.until_ns <= wait.begin_ns || wait.cause == wait.lane) return;
  if (to_leader_) return to_leader_(0, wait);
  if (WaitState* last = found_.Last(wait.lane);
      last != nullptr && last->begin_ns == wait.begin_ns) {
    return KeepStronger(*last, wait);
  }
  found_.Add(wait.lane, wait);
  if (wait.lane >= earliest_ns_.size()) earliest_ns_.resize(wait.lane + 1);
  std::vector<int64_t>& earliest_ns = earliest_ns_[wait.lane];
  if (earliest_ns.size() < found_.Blocks(wait.lane)) earliest_ns.push_back(wait.begin_ns);
  earliest_ns.back() = std::min(earliest_ns.back(), wait.begin_ns);
}

WaitLog WaitSorter::Finish() const {
  std::vector<LaneMerger> lanes;
  lanes.reserve(earliest_ns_.size());
  using Turn = std::pair<int64_t, uint32_t>;
  std::priority_queue<Turn, std::vector<Turn>, std::greater<>> turns;
  for (uint32_t lane = 0; lane < earliest_ns_.size(); ++lane) {
    LaneMerger& merger = lanes.emplace_back(found_, lane, earliest_ns_[lane]);
    if (merger.Next()) turns.emplace(merger.wait().until_ns, lane);
  }
  WaitLog sorted;
  while (!turns.empty()) {
    const uint32_t lane = turns.top().second;
    turns.pop();
    sorted.Add(0, lanes[lane].wait());
    if (lanes[lane].Next()) turns.emplace(lanes[lane].wait().until_ns, lane);
  }
  return sorted;
}

}  // namespace libprof
