#include "preload/mpi/worlds.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "proto/events.h"

namespace libprof::mpi {

Worlds::Worlds(const Library& library, std::optional<Handle> session) : library_(library) {
  if (session) sessions_.push_back(*session);
  if (const std::optional<Handle> world = WorldGroup()) {
    rank_ = library_.GroupRank(*world);
    next_number_ = size_ = library_.GroupSize(*world);
    library_.FreeGroup(*world);
  }
}

void Worlds::AddSession(Handle session) {
  const std::lock_guard lock(mutex_);
  sessions_.push_back(session);
}

void Worlds::RemoveSession(Handle session) noexcept {
  const std::lock_guard lock(mutex_);
  std::erase(sessions_, session);
}

bool Worlds::HasSessions() noexcept {
  const std::lock_guard lock(mutex_);
  return !sessions_.empty();
}

int Worlds::AddLink(Handle intercommunicator) {
  const Handle group = library_.GroupOf(intercommunicator, Library::Side::kRemote);
  const std::lock_guard lock(mutex_);
  links_.push_back({group, next_number_});
  return std::exchange(next_number_, next_number_ + library_.GroupSize(group));
}

std::optional<Handle> Worlds::WorldGroup() {
  if (library_.IsRunning())
    return library_.GroupOf(library_.abi().comm_world, Library::Side::kLocal);
  std::unique_lock lock(mutex_);
  if (sessions_.empty()) return std::nullopt;
  const Handle session = sessions_.front();
  lock.unlock();
  return library_.WorldGroupOf(session);
}

std::vector<int> Worlds::Translate(Handle comm, Library::Side side, int first, int count) {
  std::vector<int> ranks(static_cast<size_t>(count));
  std::iota(ranks.begin(), ranks.end(), first);
  std::vector<int> numbers(ranks.size(), kUnknownPeer);
  const std::optional<Handle> world = WorldGroup();
  if (!world) return numbers;

  std::vector<Link> targets{{*world, 0}};
  {
    const std::lock_guard lock(mutex_);
    targets.insert(targets.end(), links_.rbegin(), links_.rend());
  }
  const Handle group = library_.GroupOf(comm, side);
  const bool in_range = first + count <= library_.GroupSize(group);
  for (const Link& target : targets) {
    if (!in_range || std::ranges::find(numbers, kUnknownPeer) == numbers.end()) break;
    const std::vector<int> found = library_.TranslateRanks(group, ranks, target.group);
    for (size_t i = 0; i < found.size(); ++i) {
      if (found[i] >= 0 && numbers[i] == kUnknownPeer) numbers[i] = target.first_number + found[i];
    }
  }
  library_.FreeGroup(group);
  library_.FreeGroup(*world);
  return numbers;
}

}  // namespace libprof::mpi
