#include "preload/mpi/communicator_table.h"

#include <algorithm>
#include <utility>

#include "collector/clock.h"
#include "proto/hash.h"

namespace libprof::mpi {
namespace {

// Freed communicators kept for calls that other threads are still in.
constexpr size_t kRecentlyFreed = 16;

}  // namespace

CommunicatorTable::CommunicatorTable(const Library& library, RequestTable& requests)
    : library_(library), requests_(requests) {
  CommunicatorInfo world = Describe(library.abi().comm_world, "");
  world.name = "MPI_COMM_WORLD";
  world.key = HashBytes(world.name);
  world.in_world_order = true;

  CommunicatorInfo self = Describe(library.abi().comm_self, "");
  self.name = "MPI_COMM_SELF";
  self.key = HashWords({HashBytes(self.name), world.rank});

  Add(std::move(world));
  Add(std::move(self));
}

CommunicatorTable::Pointer CommunicatorTable::Find(Handle handle) {
  const std::lock_guard lock(mutex_);
  const auto entry = live_.find(handle);
  return entry == live_.end() ? nullptr : entry->second;
}

CommunicatorTable::Pointer CommunicatorTable::FindOrAdopt(Handle handle, uint64_t begin_ticks) {
  if (Pointer known = Find(handle)) return known;
  {
    const std::lock_guard lock(mutex_);
    for (const Retired& retired : retired_) {
      if (retired.communicator->info().handle == handle && retired.freed_ticks >= begin_ticks) {
        return retired.communicator;
      }
    }
  }
  CommunicatorInfo info = Describe(handle, "");
  info.key = HashMembers(info, /*first_only=*/false);
  return Add(std::move(info));
}

CommunicatorTable::Pointer CommunicatorTable::AddChild(Communicator& parent, Handle handle,
                                                       std::string_view origin) {
  const uint64_t child = parent.NextChild();
  if (handle == library_.abi().comm_null) return nullptr;
  CommunicatorInfo info = Describe(handle, origin);
  // The results of one call have no member in common, so one member tells them apart.
  info.key = HashWords({parent.info().key, child, HashMembers(info, /*first_only=*/true)});
  return Add(std::move(info));
}

CommunicatorTable::Pointer CommunicatorTable::AddCopy(Communicator& parent, Handle handle,
                                                      std::string_view origin) {
  CommunicatorInfo info = parent.info();
  info.key = HashWords({info.key, parent.NextChild()});
  info.handle = handle;
  info.origin = origin;
  info.name.clear();
  return Add(std::move(info));
}

CommunicatorTable::Pointer CommunicatorTable::AddByMembers(Handle handle, uint64_t salt,
                                                           std::string_view origin) {
  if (handle == library_.abi().comm_null) return nullptr;
  CommunicatorInfo info = Describe(handle, origin);
  const uint64_t kind = HashWords({HashMembers(info, /*first_only=*/false), salt});
  {
    const std::lock_guard lock(mutex_);
    info.key = HashWords({kind, creations_[kind]++});
  }
  return Add(std::move(info));
}

uint32_t CommunicatorTable::PrepareRemoval(Handle handle, bool threaded) {
  const Pointer known = Find(handle);
  if (!known) return 0;
  if (requests_.Pin(known) || threaded) known->TranslateAllPeers();
  return known->info().id;
}

CommunicatorTable::Pointer CommunicatorTable::Remove(Handle handle, uint32_t id) {
  const std::lock_guard lock(mutex_);
  if (const auto entry = live_.find(handle);
      entry != live_.end() && entry->second->info().id == id) {
    Retire(entry->second);
    live_.erase(entry);
  }
  for (const Retired& retired : retired_) {
    if (retired.communicator->info().id == id) return retired.communicator;
  }
  return nullptr;
}

CommunicatorInfo CommunicatorTable::Describe(Handle handle, std::string_view origin) const {
  CommunicatorInfo info;
  info.handle = handle;
  info.size = static_cast<uint32_t>(library_.Size(handle));
  info.rank = static_cast<uint32_t>(library_.Rank(handle));
  info.remote_size = static_cast<uint32_t>(library_.RemoteSize(handle));
  info.origin = origin;
  return info;
}

// The same on both sides of an intercommunicator.
uint64_t CommunicatorTable::HashMembers(const CommunicatorInfo& info, bool first_only) const {
  const auto hash = [&](Library::Side side, uint32_t size) -> uint64_t {
    if (size == 0) return 0;
    const std::vector<int> ranks =
        library_.WorldRanks(info.handle, side, 0, first_only ? 1 : static_cast<int>(size));
    return HashBytes({reinterpret_cast<const char*>(ranks.data()), ranks.size() * sizeof(int)});
  };
  const uint64_t local = hash(Library::Side::kLocal, info.size);
  const uint64_t remote = hash(Library::Side::kRemote, info.remote_size);
  return HashWords({std::min(local, remote), std::max(local, remote)});
}

CommunicatorTable::Pointer CommunicatorTable::Add(CommunicatorInfo info) {
  const std::lock_guard lock(mutex_);
  info.id = ++last_id_;
  Pointer added = std::make_shared<Communicator>(library_, std::move(info));
  if (Pointer replaced = std::exchange(live_[added->info().handle], added)) {
    Retire(std::move(replaced));
  }
  return added;
}

void CommunicatorTable::Retire(Pointer communicator) {
  communicator->MarkFreed();
  requests_.Pin(communicator);
  ++handle_epoch;
  retired_.push_back({std::move(communicator), Clock::Now()});
  if (retired_.size() > kRecentlyFreed) retired_.pop_front();
}

}  // namespace libprof::mpi
