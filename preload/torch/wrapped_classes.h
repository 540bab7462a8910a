#pragma once

#include <array>
#include <atomic>
#include <span>

#include "preload/imports.h"
#include "preload/process.h"

namespace libprof::torch {

// A virtual function that is to be wrapped: its place among the wrapped ones, and in the table.
struct Virtual {
  size_t index;
  void* wrapper;
  size_t slot;
};

// The classes of one family whose tables lead to our wrappers. Many have no symbol, and so are met
// only through their objects.
//
// Threads: any may call. A class is listed before its table is changed, and stays so for good.
template <size_t kFunctions>
class WrappedClasses {
 public:
  // False if the object's class is not wrapped, and cannot be.
  bool Wrap(const void* object, std::span<const Virtual> virtuals) noexcept {
    if (Find(object) != nullptr) return true;
    const std::lock_guard lock(process::TableMutex());
    if (Find(object) != nullptr) return true;
    void* const* table = TableOf(object);
    const std::optional<dl_phdr_info> module = ModuleHolding(table);
    if (!module || count_ == classes_.size()) return false;
    Class& added = classes_[count_] = {table, {}};
    for (const Virtual& one : virtuals) added.originals[one.index] = table[one.slot];
    ++count_;
    for (const Virtual& one : virtuals) StorePointer(*module, table + one.slot, one.wrapper);
    return true;
  }

  // For a wrapper: what its object's table had in its place.
  template <typename Function>
  Function* Original(const void* object, size_t index, Function* /*wrapper*/) const {
    return reinterpret_cast<Function*>(Find(object)->originals[index]);
  }

 private:
  struct Class {
    void* const* table;
    std::array<void*, kFunctions> originals;
  };

  static void* const* TableOf(const void* object) {
    return *static_cast<void* const* const*>(object);
  }

  const Class* Find(const void* object) const {
    for (size_t at = 0, count = count_; at < count; ++at) {
      if (classes_[at].table == TableOf(object)) return &classes_[at];
    }
    return nullptr;
  }

  std::array<Class, 64> classes_{};
  std::atomic<size_t> count_ = 0;
};

}  // namespace libprof::torch
