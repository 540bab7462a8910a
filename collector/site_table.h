#pragma once

#include <tsl/robin_map.h>

#include <atomic>
#include <utility>

#include "collector/function.h"
#include "collector/module_table.h"
#include "proto/scatter.h"
#include "proto/totals.h"

namespace libprof {

// The call sites of one chunk, each tied to the module that holds it. Modules are looked up afresh
// for every chunk, since libraries come and go. Where it takes a return address, that may be a
// CallPath's token.
class SiteTable {
 public:
  // The most that a path adds to a site's definition. Its outer frames are left out past that.
  static constexpr size_t kMaxCallerBytes = 4096;

  explicit SiteTable(ModuleList& modules) : modules_(&modules) {}

  // After a library has been unloaded. Another may come to lie at its addresses.
  static void NoteUnload() noexcept { ++unloads_; }
  static uint32_t CountUnloads() noexcept { return unloads_.load(std::memory_order_relaxed); }
  bool IsStale() const noexcept { return cleared_at_ != CountUnloads(); }

  void Clear() noexcept;

  bool Contains(const Function& function, uintptr_t return_address) const noexcept {
    return sites_.contains({&function, return_address});
  }

  // The site's id. If it is new, appends its definition, and its modules', to `definitions`.
  uint32_t Intern(const Function& function, uintptr_t return_address, std::string& definitions);

  // What its calls are added up under. It is valid until the table next changes.
  BasicTotalKey<std::string_view> KeyOf(uint32_t site) const noexcept;

 private:
  struct Place {
    const Function* function;
    size_t begin;  // In `messages_`.
    size_t bytes;
  };

  using Key = std::pair<const Function*, uintptr_t>;
  struct KeyHash {
    size_t operator()(const Key& key) const noexcept { return Scatter()(key.second); }
  };

  static inline std::atomic<uint32_t> unloads_ = 0;

  tsl::robin_map<Key, uint32_t, KeyHash> sites_;
  std::vector<Place> places_;  // By id - 1.
  std::string messages_;
  ModuleTable modules_;
  uint32_t cleared_at_ = 0;
};

}  // namespace libprof
