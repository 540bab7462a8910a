#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>
#include <string_view>

namespace libprof {

// Tells how far a command's current stage has come. Any thread may call Add.
class Progress {
 public:
  // It gets the stage's name and the fraction done, from one thread at a time.
  using Show = std::function<void(std::string_view, double)>;

  explicit Progress(Show show = {}) : show_(std::move(show)) {}

  void Begin(std::string_view stage, uint64_t total) {
    stage_ = stage;
    total_ = static_cast<double>(std::max<uint64_t>(total, 1));
    done_ = 0;
  }

  void Add(uint64_t amount) {
    if (!show_) return;
    const uint64_t done = done_ += amount;
    if (const std::unique_lock lock(mutex_, std::try_to_lock); lock)
      show_(stage_, static_cast<double>(done) / total_);
  }

 private:
  Show show_;
  std::string_view stage_;
  double total_ = 1;
  std::atomic<uint64_t> done_ = 0;
  std::mutex mutex_;
};

}  // namespace libprof
