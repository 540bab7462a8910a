#include "collector/call_path.h"

#include <tsl/robin_map.h>
#include <unwind.h>

#include <algorithm>
#include <memory>
#include <mutex>

#include "collector/guards.h"
#include "collector/libunwind.h"
#include "collector/log.h"
#include "proto/format.h"
#include "proto/scatter.h"

namespace libprof {
namespace {

constexpr size_t kMaxPaths = size_t{1} << 16;
constexpr size_t kMaxInnerFrames = 12;
constexpr uintptr_t kMaxSlotWords = uintptr_t{1} << 24;

int (*backtrace)(void**, int) = nullptr;

struct Paths {
  std::mutex mutex;
  tsl::robin_map<uint64_t, const CallPath*> by_hash;
};

uintptr_t AddressOf(const CallPath& path, size_t index) {
  return index == 0 ? path.site : path.callers[index - 1];
}

// Checks without unwinding that the thread is on this path, by looking for each return address in
// the stack slot where it was last time. Each address that matches fixes the size of the next
// frame, and so the next slot. Only a frame that alloca has grown by just the right amount could
// give a false match.
[[gnu::no_sanitize_address]] bool IsOnStack(const CallPath& path, const uintptr_t* frame) {
  for (size_t at = 0; at < path.slots.size(); ++at) {
    if (frame[path.slots[at]] != AddressOf(path, at)) return false;
  }
  return !path.slots.empty();
}

// Finds the stack slots that hold the return addresses of the path that the thread is on now. Only
// on x86-64 does a call leave its return address just below the caller's frame. Elsewhere IsOnStack
// fails, and every call is unwound.
void FindSlots(CallPath& path, const uintptr_t* frame) {
  struct Search {
    CallPath& path;
    const uintptr_t* frame;
  } search{path, frame};
  const size_t wanted = path.callers.size() + 1;
  path.slots.reserve(wanted);
  _Unwind_Backtrace(
      [](_Unwind_Context* context, void* argument) {
        auto& [own, base] = *static_cast<Search*>(argument);
        if (_Unwind_GetIP(context) != AddressOf(own, own.slots.size())) {
          return own.slots.empty() ? _URC_NO_REASON : _URC_END_OF_STACK;
        }
        const uintptr_t words =
            (_Unwind_GetCFA(context) - reinterpret_cast<uintptr_t>(base)) / sizeof *base - 1;
        if (words > kMaxSlotWords) return _URC_END_OF_STACK;
        own.slots.push_back(static_cast<uint32_t>(words));
        return own.slots.size() > own.callers.size() ? _URC_END_OF_STACK : _URC_NO_REASON;
      },
      &search);
  if (path.slots.size() != wanted || !IsOnStack(path, frame)) path.slots.clear();
}

}  // namespace

bool PathFinder::LoadUnwinder() {
  static const bool loaded = [] {
    void* library = OpenLibunwind("libunwind.so.8", "LIBPROF_STACK_DEPTH");
    return library != nullptr && FindIn(library, "unw_backtrace", backtrace);
  }();
  return loaded;
}

uintptr_t PathFinder::Walk(uintptr_t site, uint32_t depth) noexcept {
  const auto* frame = static_cast<const uintptr_t*>(__builtin_frame_address(0));
  auto& ways = walked_[SlotOf(site ^ reinterpret_cast<uintptr_t>(frame), 8)];
  for (const Walked& way : ways) {
    if (way.frame == frame && way.path->site == site && IsOnStack(*way.path, frame))
      return way.path->Token();
  }
  const uintptr_t token = Unwind(site, depth, frame);
  if (const CallPath* path = CallPath::Of(token); path != nullptr && IsOnStack(*path, frame)) {
    std::shift_right(ways.begin(), ways.end(), 1);
    ways.front() = {frame, path};
  }
  return token;
}

uintptr_t PathFinder::Unwind(uintptr_t site, uint32_t depth, const uintptr_t* frame) noexcept {
  const IoGuard io_guard;
  std::array<void*, kMaxStackDepth + kMaxInnerFrames> buffer;
  // Each frame costs time, so the first try asks for only as many inner frames as the last call
  // had.
  for (const size_t allowed : {inner_frames_, kMaxInnerFrames}) {
    const std::span frames(buffer.data(),
                           static_cast<size_t>(std::max(
                               backtrace(buffer.data(), static_cast<int>(allowed + depth)), 0)));
    const auto inner = static_cast<size_t>(
        std::ranges::find(frames, reinterpret_cast<void*>(site)) - frames.begin());
    if (inner > allowed || inner == frames.size()) continue;
    inner_frames_ = inner;
    const std::span callers =
        frames.subspan(inner + 1, std::min<size_t>(depth, frames.size() - inner) - 1);
    return Intern(site, callers, [&](CallPath& path) {
      for (void* caller : callers) path.callers.push_back(reinterpret_cast<uintptr_t>(caller));
      FindSlots(path, frame);
    });
  }
  return site;
}

uintptr_t PathFinder::FindOrAdd(uintptr_t site, uint64_t hash,
                                const std::function<void(CallPath&)>& fill) noexcept {
  const ErrnoGuard errno_guard;
  try {
    static Paths& paths = *new Paths;  // Programs call MPI during exit.
    std::unique_lock lock(paths.mutex);
    if (const auto known = paths.by_hash.find(hash); known != paths.by_hash.end()) {
      return known->second->Token();
    }
    if (paths.by_hash.size() >= kMaxPaths) {
      log::WarnOnce(
          "the program has over 65,536 call paths, so calls on further ones get only their site. "
          "Lower LIBPROF_STACK_DEPTH.");
      return site;
    }
    // `fill` may call into an interpreter, which may run the program's code, so no lock is held.
    lock.unlock();
    auto path = std::make_unique<CallPath>(CallPath{.site = site});
    fill(*path);
    lock.lock();
    const auto [entry, added] = paths.by_hash.emplace(hash, path.get());
    return (added ? path.release() : entry->second)->Token();
  } catch (const std::exception&) {
    log::WarnOnce("out of memory: some calls get only their site, and no path");
    return site;
  }
}

}  // namespace libprof
