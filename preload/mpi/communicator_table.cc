#include "preload/mpi/communicator_table.h"

#include <algorithm>
#include <utility>

#include "collector/clock.h"
#include "proto/hash.h"

namespace libprof::mpi {
namespace {

// Freed communicators kept for calls that other threads are still in.
constexpr size_t kRecentlyFreed = 16;

CommunicatorInfo CopyOf(const Communicator& parent, uint64_t salt, std::string_view origin) {
  CommunicatorInfo info = parent.info();
  info.key = HashWords({info.key, salt});
  info.handle = 0;
  info.origin = origin;
  info.name.clear();
  return info;
}

}  // namespace

CommunicatorTable::CommunicatorTable(const Library& library, Worlds& worlds, OpenRequests& requests)
    : library_(library), worlds_(worlds), requests_(requests) {}

CommunicatorTable::Pointer CommunicatorTable::Find(Handle handle) {
  const std::lock_guard lock(mutex_);
  const auto entry = live_.find(handle);
  return entry == live_.end() ? nullptr : entry->second;
}

std::vector<CommunicatorTable::Pointer> CommunicatorTable::List(uint32_t after_id, size_t most) {
  const std::lock_guard lock(mutex_);
  std::vector<Pointer> listed;
  auto entry = live_by_id_.upper_bound(after_id);
  while (listed.size() < std::min(most, live_by_id_.size())) {
    if (entry == live_by_id_.end()) entry = live_by_id_.begin();
    listed.push_back((entry++)->second);
  }
  return listed;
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
  return Adopt(handle);
}

CommunicatorTable::Pointer CommunicatorTable::Adopt(Handle handle) {
  const Abi& abi = library_.abi();
  CommunicatorInfo info = Describe(handle, "");
  info.in_world_order = handle == abi.comm_world;
  if (info.in_world_order) {
    info.name = "MPI_COMM_WORLD";
  } else if (handle == abi.comm_self) {
    info.name = "MPI_COMM_SELF";
  }
  info.key = HashWords({world_, HashBytes(info.name), HashMembers(info, info.in_world_order)});
  Pointer made = Make(std::move(info), nullptr);
  // Another thread may have been quicker, and be counting on its own.
  const std::lock_guard lock(mutex_);
  const Pointer& first = live_.try_emplace(handle, std::move(made)).first->second;
  return live_by_id_[first->info().id] = first;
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
  CommunicatorInfo info = CopyOf(parent, parent.NextChild(), origin);
  info.handle = handle;
  return Add(std::move(info));
}

CommunicatorTable::Pointer CommunicatorTable::AddByMembers(Handle handle, uint64_t salt,
                                                           std::string_view origin) {
  if (handle == library_.abi().comm_null) return nullptr;
  CommunicatorInfo info = Describe(handle, origin);
  const uint64_t kind = HashWords({HashMembers(info, /*first_only=*/false), salt});
  info.key = HashWords({kind, CountCreation(kind)});
  return Add(std::move(info));
}

CommunicatorTable::Pointer CommunicatorTable::AddSpawned(Handle handle, std::string_view origin) {
  CommunicatorInfo info = Describe(handle, origin);
  info.key = HashWords({HashBytes("spawn"), info.size + info.remote_size});
  return Add(std::move(info));
}

CommunicatorTable::Pointer CommunicatorTable::AddOver(Communicator& parent, const Object& object,
                                                      std::string_view origin,
                                                      std::string_view name) {
  CommunicatorInfo info = CopyOf(parent, parent.NextChild(), origin);
  info.handle = object.Key(library_.abi());
  info.kind = object.kind;
  info.name = name;
  if (object.kind == ObjectKind::kWindow) parent.KeepPeer(kAnyPeer);
  return Add(std::move(info), parent.shared_from_this());
}

CommunicatorTable::Pointer CommunicatorTable::Derive(Communicator& parent, uint64_t salt,
                                                     std::string_view origin) {
  CommunicatorInfo info = CopyOf(parent, salt, origin);
  if (const std::string name = parent.Definition().name; !name.empty()) {
    info.name = name + " (" + std::string(origin) + ")";
  }
  return Make(std::move(info), parent.shared_from_this());
}

uint64_t CommunicatorTable::CountCreation(uint64_t kind) {
  const std::lock_guard lock(mutex_);
  return creations_[kind]++;
}

uint32_t CommunicatorTable::PrepareRemoval(Handle handle, bool threaded) {
  const Pointer known = Find(handle);
  if (!known) return 0;
  known->PrepareForFree(threaded);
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
  if (info.remote_size == 0) return info;
  const int local = worlds_.Translate(handle, Library::Side::kLocal, 0, 1)[0];
  const int remote = worlds_.Translate(handle, Library::Side::kRemote, 0, 1)[0];
  if (std::min(local, remote) >= 0 && std::max(local, remote) < worlds_.size())
    info.side = local < remote ? 1 : 2;
  return info;
}

// Both sides of an intercommunicator get the same hash. Spawned worlds number each other's
// processes differently, so for a communicator that spans worlds only the size is hashed. The peers
// of its messages still tell it from others of that size.
uint64_t CommunicatorTable::HashMembers(const CommunicatorInfo& info, bool first_only) const {
  bool spans_worlds = false;
  const auto hash = [&](Library::Side side, uint32_t size) -> uint64_t {
    if (size == 0) return 0;
    const std::vector<int> ranks = worlds_.Translate(
        info.handle, side, 0, first_only && !may_span_worlds_ ? 1 : static_cast<int>(size));
    const auto is_foreign = [&](int rank) { return rank < 0 || rank >= worlds_.size(); };
    spans_worlds = spans_worlds || std::ranges::any_of(ranks, is_foreign);
    return HashBytes({reinterpret_cast<const char*>(ranks.data()),
                      (first_only ? 1 : ranks.size()) * sizeof(int)});
  };
  const uint64_t local = hash(Library::Side::kLocal, info.size);
  const uint64_t remote = hash(Library::Side::kRemote, info.remote_size);
  if (spans_worlds) return info.size + info.remote_size;
  return HashWords({std::min(local, remote), std::max(local, remote)});
}

CommunicatorTable::Pointer CommunicatorTable::Make(CommunicatorInfo info, Pointer under) {
  info.id = ++last_id_;
  return std::make_shared<Communicator>(&worlds_, std::move(info), std::move(under));
}

CommunicatorTable::Pointer CommunicatorTable::Add(CommunicatorInfo info, Pointer under) {
  if (info.remote_size != 0) may_span_worlds_ = true;
  Pointer added = Make(std::move(info), std::move(under));
  const std::lock_guard lock(mutex_);
  if (Pointer replaced = std::exchange(live_[added->info().handle], added)) {
    Retire(std::move(replaced));
  }
  return live_by_id_[added->info().id] = added;
}

void CommunicatorTable::Retire(Pointer communicator) {
  communicator->MarkFreed();
  live_by_id_.erase(communicator->info().id);
  ++handle_epoch;
  retired_.push_back({std::move(communicator), Clock::Now()});
  if (retired_.size() <= kRecentlyFreed) return;
  requests_.Keep(std::move(retired_.front().communicator));
  retired_.pop_front();
}

}  // namespace libprof::mpi
