#include "preload/mpi/open_requests.h"

#include <tsl/robin_set.h>

#include <algorithm>

#include "collector/guards.h"

namespace libprof::mpi {
namespace {

// Each Share has this many ids, which last a day at the highest rate. Then they run into the next
// Share's, whose first requests have long ended.
constexpr uint64_t kIdsOfShare = uint64_t{1} << 40;

}  // namespace

OpenRequests::OpenRequests(bool concurrent) : concurrent_(concurrent) {
  shares_.emplace_back(concurrent, 1);
}

OpenRequests::Share& OpenRequests::Acquire() {
  const std::lock_guard lock(mutex_);
  if (!concurrent_) return shares_.front();
  if (idle_.empty()) {
    idle_.reserve(shares_.size());  // So that Release cannot fail.
    Share& share = shares_.emplace_back(true, (shares_.size() - 1) * kIdsOfShare + 1);
    if (is_joined_) share.joined_ = &shares_.front();
    has_several_ = !is_joined_ && shares_.size() > 2;
    return share;
  }
  Share* share = idle_.back();
  idle_.pop_back();
  return *share;
}

void OpenRequests::Release(Share& share) noexcept {
  const std::lock_guard lock(mutex_);
  if (concurrent_) idle_.push_back(&share);
}

bool OpenRequests::JoinIfElsewhere(const Share& own, Handle handle, uint64_t begin_ticks) {
  // They may have been joined since the caller looked.
  if (!has_several_) return own.joined_ != nullptr;
  const ErrnoGuard errno_guard;
  const std::lock_guard lock(mutex_);
  if (is_joined_) return true;
  const auto has_it = [&](Share& share) {
    return Locked(share)->Find(handle, begin_ticks, 0) != nullptr;
  };
  if (std::ranges::none_of(shares_, has_it)) return false;

  std::vector<std::unique_lock<SpinLock>> locks;
  std::vector<RequestTable*> others;
  for (Share& share : shares_) {
    locks.emplace_back(share.lock_);
    if (&share != &shares_.front()) others.push_back(&share.table_);
  }
  shares_.front().table_.Absorb(others);
  for (Share& share : shares_) {
    if (&share != &shares_.front()) share.joined_ = &shares_.front();
  }
  has_several_ = false;
  return is_joined_ = true;
}

size_t OpenRequests::CountSends() noexcept {
  const std::lock_guard lock(mutex_);
  size_t sends = 0;
  for (const Share& share : shares_) sends += share.table_.open_sends();
  return sends;
}

size_t OpenRequests::ListReceives(size_t most, std::vector<Listed>& listed) {
  listed.clear();
  size_t open = 0;
  const std::lock_guard lock(mutex_);
  for (Share& share : shares_) {
    const std::lock_guard table_lock(share.lock_);
    open += share.table_.open_receives();
    const size_t before = listed.size();
    share.table_.ForReceives([&](const Request& request) {
      Communicator* communicator = request.communicator;
      listed.push_back(
          {request, communicator != nullptr ? communicator->shared_from_this() : nullptr});
      return listed.size() - before < most;
    });
    std::ranges::inplace_merge(listed, listed.begin() + static_cast<ptrdiff_t>(before), {},
                               &Request::posted_ticks);
    listed.resize(std::min(listed.size(), most));
  }
  return open;
}

// A sweep visits all requests, so the next sweep waits until enough communicators have been freed
// to spread that cost.
void OpenRequests::Keep(std::shared_ptr<Communicator> communicator) {
  constexpr size_t kRequestsForOne = 32;
  if (communicator.use_count() == 1 && !communicator->has_had_requests()) return;
  const std::lock_guard lock(mutex_);
  kept_.push_back(std::move(communicator));
  if (kept_.size() < next_sweep_) return;
  // A communicator that something else still points to is kept, since its holder may be about to
  // add a request.
  tsl::robin_set<const Communicator*> unused;
  for (const auto& kept : kept_) {
    if (kept.use_count() == 1) unused.insert(kept.get());
  }
  size_t capacity = 0;
  for (Share& share : shares_) {
    const std::lock_guard table_lock(share.lock_);
    capacity += share.table_.capacity();
    if (share.table_.open_receives() + share.table_.open_sends() != 0)
      share.table_.ForAll([&](const Request& open) { unused.erase(open.communicator); });
  }
  std::erase_if(kept_, [&](const auto& kept) { return unused.contains(kept.get()); });
  next_sweep_ = 2 * kept_.size() + capacity / kRequestsForOne;
}

}  // namespace libprof::mpi
