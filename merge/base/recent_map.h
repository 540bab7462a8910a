#pragma once

#include <tsl/robin_map.h>

#include <cstdint>
#include <deque>

#include "proto/scatter.h"

namespace libprof {

// Forgets its oldest entry when it is full.
template <typename Value>
class RecentMap {
 public:
  explicit RecentMap(size_t capacity) : capacity_(capacity) {}

  // False, with nothing changed, if it has the key.
  bool Add(uint64_t key, const Value& value) {
    if (!values_.emplace(key, value).second) return false;
    order_.push_back(key);
    if (order_.size() > capacity_) {
      values_.erase(order_.front());
      order_.pop_front();
    }
    return true;
  }

  // Valid until the next Add.
  Value* Find(uint64_t key) {
    const auto found = values_.find(key);
    return found != values_.end() ? &found.value() : nullptr;
  }

 private:
  size_t capacity_;
  tsl::robin_map<uint64_t, Value, Scatter> values_;
  std::deque<uint64_t> order_;
};

}  // namespace libprof
