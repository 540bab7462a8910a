#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <vector>

namespace libprof {

// Follows which of one thread's ranges are open. Times must not decrease from call to call.
class OpenRanges {
 public:
  struct Range {
    uint32_t name = 0;
    uint32_t domain = 0;
    int64_t end_ns = 0;
  };
  // The outermost first. Null for none. Launches in the same ranges share one.
  using Path = std::shared_ptr<const std::vector<Range>>;

  void Open(int64_t begin_ns, const Range& range) {
    // The oldest goes, since so many are open only if some are never ended.
    constexpr size_t kMaxOpen = 64;
    DropEnded(begin_ns);
    if (open_.size() == kMaxOpen) open_.erase(open_.begin());
    open_.push_back(range);
    path_.reset();
  }

  const Path& At(int64_t ns) {
    DropEnded(ns);
    if (!path_ && !open_.empty()) path_ = std::make_shared<const std::vector<Range>>(open_);
    return path_;
  }

 private:
  // Ranges of different domains need not nest, so any of them may have ended.
  void DropEnded(int64_t ns) {
    if (std::erase_if(open_, [&](const Range& own) { return own.end_ns <= ns; }) != 0)
      path_.reset();
  }

  std::vector<Range> open_;
  Path path_;  // Of open_, if it has been asked for.
};

}  // namespace libprof
