#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "proto/messages.h"

namespace libprof {

// Where a call came from, beyond its return address. A path is made once in a process and never
// freed, so its token can stand wherever a return address does, on any thread.
struct CallPath {
  uintptr_t site = 0;
  std::vector<uintptr_t> callers;   // Outwards.
  std::vector<ScriptFrame> script;  // Likewise. At most one of the two has any.
  // How far above PathFinder::Walk's frame the stack holds the site and each caller, in words.
  // Empty if that is not known.
  std::vector<uint32_t> slots;

  uintptr_t Token() const noexcept { return ~reinterpret_cast<uintptr_t>(this); }

  // Null for a plain return address.
  static const CallPath* Of(uintptr_t token) noexcept {
    return static_cast<intptr_t>(token) < 0 ? reinterpret_cast<const CallPath*>(~token) : nullptr;
  }
  static uintptr_t SiteOf(uintptr_t token) noexcept {
    const CallPath* path = Of(token);
    return path != nullptr ? path->site : token;
  }
};

// Finds the calling thread's call path, and caches the paths that the thread has seen. Where no
// path can be had, the functions return the site's plain return address.
class PathFinder {
 public:
  // False, after a warning, if libunwind cannot be loaded. Walk needs it.
  static bool LoadUnwinder();

  // The token for up to `depth` frames of the calling thread's stack, from `site` outwards.
  [[gnu::noinline]] uintptr_t Walk(uintptr_t site, uint32_t depth) noexcept;

  // The token of the path that `words` identify. `fill` completes it if it is new.
  template <typename Word, typename Fill>
  uintptr_t Intern(uintptr_t site, std::span<Word> words, Fill fill) noexcept {
    // Paths are compared by this hash alone. A collision of 64 bits among the few thousand paths of
    // a process is too unlikely to matter.
    uint64_t hash = site;
    for (const Word word : words) {
      const auto product = __extension__ static_cast<unsigned __int128>(hash) * 0x9e3779b97f4a7c15;
      hash = static_cast<uint64_t>(product ^ product >> 64) + reinterpret_cast<uintptr_t>(word);
    }
    Recent& recent = recent_[hash * 0xd6e8feb86659fd93 >> (64 - kSlotBits)];
    if (recent.hash != hash) [[unlikely]]
      recent = {hash, FindOrAdd(site, hash, std::ref(fill))};
    return recent.token;
  }

 private:
  static constexpr int kSlotBits = 10;

  struct Recent {
    uint64_t hash = 0;
    uintptr_t token = 0;
  };

  // A path that Walk found while its frame was there.
  struct Walked {
    const uintptr_t* frame = nullptr;
    const CallPath* path = nullptr;
  };

  uintptr_t Unwind(uintptr_t site, uint32_t depth, const uintptr_t* frame) noexcept;
  static uintptr_t FindOrAdd(uintptr_t site, uint64_t hash,
                             const std::function<void(CallPath&)>& fill) noexcept;

  std::array<Recent, size_t{1} << kSlotBits> recent_{};
  // By site and frame, the latest first. A helper may have many callers at one depth.
  std::array<std::array<Walked, 4>, 256> walked_{};
  // The frames that lay between Walk and the last site: ours, and those of a Fortran binding.
  size_t inner_frames_ = 0;
};

}  // namespace libprof
