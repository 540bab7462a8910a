#include "preload/openmp/team.h"

#include <tsl/robin_map.h>

#include "collector/clock.h"
#include "collector/site_table.h"
#include "collector/stack_texts.h"
#include "collector/thread_id.h"
#include "preload/thread_recorder.h"
#include "proto/hash.h"
#include "proto/scatter.h"
#include "proto/settings.h"

namespace libprof::openmp {
namespace {

constexpr uint32_t kNotStarted = ~uint32_t{0};
std::atomic<uint32_t> started_generation = kNotStarted;
// Set before that.
uint64_t start_ticks = 0;
double ticks_per_us = 1;

// Written by its thread, and read by the primary after the runtime's closing barrier.
struct alignas(64) Member {
  uint64_t begin;
  uint64_t end;
  uint64_t work;
  uint64_t since;  // 0 while it waits.
  uint32_t thread;
};

struct Membership {
  Team* team;
  Member* member;
  uint64_t epoch;
  uint32_t depth;
};
[[gnu::tls_model("initial-exec")]] thread_local constinit Membership membership{};

}  // namespace

// The members of one primary thread's regions. A thread keeps its place from one region to the
// next, so that joining a region writes no shared memory. A Team is never freed, since an idle
// worker still points to it.
class Team {
 public:
  static constexpr uint32_t kMaxMembers = 1024;

  // Null if there is no place left.
  Member* NewPlace() {
    const uint32_t place = places_.fetch_add(1, std::memory_order_relaxed);
    return place < kMaxMembers ? &members_[place] : nullptr;
  }
  std::span<Member> places() { return {members_.data(), std::min(places_.load(), kMaxMembers)}; }

  uint64_t epoch() const { return epoch_.load(std::memory_order_relaxed); }
  // Between regions: makes all threads take new places.
  void Reset() {
    ++epoch_;
    places_ = 0;
  }

  alignas(64) uintptr_t site = 0;  // These two are the primary's.
  uint64_t begin = 0;

 private:
  alignas(64) std::atomic<uint64_t> epoch_ = 1;
  std::atomic<uint32_t> places_ = 0;
  std::array<Member, kMaxMembers> members_;  // Left untouched until used.
};

namespace {

class Regions;
[[gnu::tls_model("initial-exec")]] thread_local constinit Regions* own_regions = nullptr;

// The regions of one primary thread.
class Regions {
 public:
  explicit Regions(ThreadRecorder& recorder) : recorder_(recorder) {
    const std::lock_guard lock(process::TableMutex());
    if (Spare().empty()) Spare().push_back(new Team);
    team_ = Spare().back();
    Spare().pop_back();
    team_->Reset();
  }
  Regions(const Regions&) = delete;
  Regions& operator=(const Regions&) = delete;

  ~Regions() {
    own_regions = nullptr;
    try {
      Flush();
      const std::lock_guard lock(process::TableMutex());
      Spare().push_back(team_);
    } catch (const std::exception&) {
      ThreadRecorder::CountLoss();
    }
  }

  Team& team() { return *team_; }
  bool IsOfThisProcess() const { return generation_ == process::generation; }

  void End() noexcept {
    const uint64_t begin = team_->begin;
    const uint64_t end = Clock::End(begin);
    Totals region{1, end - begin, 0};
    uint32_t size = 0;
    for (const Member& member : team_->places()) {
      if (member.begin < begin) continue;
      ++size;
      region.work += std::min(member.work, region.time);
    }
    const bool is_short = region.time < fold_ticks_ * std::max(size, 4U);
    if (is_short && end < flush_ticks_) [[likely]] {
      if (const auto known = folded_.find(KeyOf(size)); known != folded_.end()) [[likely]] {
        known.value().Add(region);
        return Tidy(size);
      }
    }
    ThreadRecorder::With([&](ThreadRecorder& /*recorder*/) { Keep(region, size, is_short, end); });
    Tidy(size);
  }

  // Records the totals of the short regions. Their true times are not kept, so they are laid end to
  // end from when the first of them began.
  void Flush() {
    for (const auto& [key, totals] : folded_) {
      Record(key, first_folded_ticks_, totals, totals.count);
      first_folded_ticks_ += totals.time;
    }
    folded_.clear();
  }

 private:
  static constexpr int kSizeShift = 52;  // Past all addresses.

  struct Totals {
    uint64_t count = 0;
    uint64_t time = 0;
    uint64_t work = 0;

    void Add(const Totals& other) {
      count += other.count;
      time += other.time;
      work += other.work;
    }
  };

  // Under process::TableMutex.
  static std::vector<Team*>& Spare() {
    static auto* const spare = new std::vector<Team*>;
    return *spare;
  }

  uint64_t KeyOf(uint32_t size) const { return team_->site | uint64_t{size} << kSizeShift; }

  // Threads that have left the team still hold places.
  void Tidy(uint32_t size) {
    if (team_->places().size() > 2 * size_t{size} + 4) team_->Reset();
  }

  void Keep(const Totals& region, uint32_t size, bool is_short, uint64_t now) {
    if (now >= flush_ticks_) {
      Flush();
      Pace(now);
    }
    if (is_short) {
      if (folded_.empty()) first_folded_ticks_ = team_->begin;
      return folded_[KeyOf(size)].Add(region);
    }
    Record(KeyOf(size), team_->begin, region, 0);
    for (const Member& member : team_->places()) {
      if (member.begin < team_->begin) continue;
      const uint64_t end = std::clamp(member.end, member.begin, std::max(member.begin, now));
      recorder_.Add({{.kind = ActivityKind::kParallelWork, .thread = member.thread}},
                    {member.begin, end - member.begin, std::min(member.work, end - member.begin)});
    }
  }

  // After the first minute, what counts as short grows with the run, and so the records grow only
  // with its logarithm.
  void Pace(uint64_t now) {
    constexpr double kShortUsPerThread = 50;
    constexpr double kFlushUs = 1e5;
    constexpr double kLongestFlushUs = 5e6;
    const double scale = std::max(static_cast<double>(now - start_ticks) / ticks_per_us / 6e7, 1.0);
    fold_ticks_ = static_cast<uint64_t>(kShortUsPerThread * scale * ticks_per_us);
    flush_ticks_ =
        now + static_cast<uint64_t>(std::min(kFlushUs * scale, kLongestFlushUs) * ticks_per_us);
  }

  void Record(uint64_t key, uint64_t begin, const Totals& totals, uint64_t folded) {
    const auto describe = [&] {
      const uintptr_t site = key & ((uint64_t{1} << kSizeShift) - 1);
      ActivityShape shape{{.kind = ActivityKind::kParallelRegion,
                           .thread = recorder_.id(),
                           .members = static_cast<uint32_t>(key >> kSizeShift)}};
      const IoGuard io_guard;
      texts_.Describe(site, std::span(&site, 1), shape);
      return shape;
    };
    recorder_.activities().Add(ActivityKind::kParallelRegion,
                               HashWords({key, SiteTable::CountUnloads()}),
                               {begin, totals.time, totals.work, folded}, describe);
  }

  ThreadRecorder& recorder_;
  const uint32_t generation_ = process::generation;
  Team* team_ = nullptr;
  uint64_t fold_ticks_ = 0;
  uint64_t flush_ticks_ = 0;
  uint64_t first_folded_ticks_ = 0;
  tsl::robin_map<uint64_t, Totals, Scatter> folded_;
  StackTexts texts_;
};

// Null unless the thread's place is still its own.
Member* OwnMember() {
  const Membership& own = membership;
  return own.member != nullptr && own.team->epoch() == own.epoch ? own.member : nullptr;
}

}  // namespace

bool Start(const ClockPoint& process_start) {
  if (kOpenMpSetting.Checked() == "off") return false;
  const ClockPoint now = Clock::ReadPoint();
  start_ticks = process_start.ticks;
  ticks_per_us = 1e3 * static_cast<double>(now.ticks - process_start.ticks + 1) /
                 static_cast<double>(now.monotonic_ns - process_start.monotonic_ns + 1);
  started_generation = process::generation.load();
  return true;
}

Team* BeginRegion(uintptr_t site) noexcept {
  if (membership.depth != 0 || started_generation != process::generation) return nullptr;
  if (own_regions == nullptr || !own_regions->IsOfThisProcess()) [[unlikely]] {
    own_regions = nullptr;
    ThreadRecorder::With(
        [](ThreadRecorder& recorder) { own_regions = &recorder.Get<Regions>(recorder); });
    if (own_regions == nullptr) return nullptr;
  }
  Team& team = own_regions->team();
  team.site = site;
  team.begin = Clock::Now();
  return &team;
}

void EndRegion(Team& team) noexcept {
  Regions* regions = own_regions;
  if (regions != nullptr && &regions->team() == &team && regions->IsOfThisProcess()) regions->End();
}

void Enter(Team* team) noexcept {
  Membership& own = membership;
  if (own.depth++ != 0 || team == nullptr) return;
  if (own.team != team || own.epoch != team->epoch()) [[unlikely]] {
    own = {team, team->NewPlace(), team->epoch(), own.depth};
    if (own.member != nullptr) own.member->thread = static_cast<uint32_t>(CurrentThreadId());
  }
  if (own.member == nullptr) return;
  own.member->work = 0;
  own.member->since = own.member->begin = own.member->end = Clock::Now();
}

void Leave() noexcept {
  if (membership.depth != 0 && --membership.depth == 0) Pause();
}

void Pause() noexcept {
  Member* member = OwnMember();
  if (member == nullptr || member->since == 0) return;
  member->end = Clock::End(member->since);
  member->work += member->end - std::exchange(member->since, 0);
}

bool Resume() noexcept {
  Member* member = OwnMember();
  if (member == nullptr || member->since != 0) return false;
  member->since = Clock::Now();
  return true;
}

void Discount(uint64_t since_ticks) noexcept {
  Member* member = OwnMember();
  if (member == nullptr || member->since == 0 || since_ticks < member->since) return;
  member->work += since_ticks - std::exchange(member->since, Clock::Now());
}

void FlushOwnRegions() noexcept {
  if (own_regions == nullptr || !own_regions->IsOfThisProcess()) return;
  ThreadRecorder::With([](ThreadRecorder& /*recorder*/) { own_regions->Flush(); });
}

}  // namespace libprof::openmp
