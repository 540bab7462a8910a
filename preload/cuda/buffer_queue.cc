#include "preload/cuda/buffer_queue.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

namespace libprof::cuda {

uint8_t* BufferQueue::Lend(uint64_t now_ns) noexcept {
  const std::lock_guard lock(mutex_);
  uint8_t* buffer = nullptr;
  for (uint8_t*& spare : spares_) {
    if (buffer == nullptr) std::swap(buffer, spare);
  }
  if (buffer == nullptr) buffer = static_cast<uint8_t*>(std::malloc(kBufferBytes));
  try {
    if (buffer != nullptr) loans_[buffer] = now_ns;
    return buffer;
  } catch (const std::bad_alloc&) {
    std::free(buffer);
    return nullptr;
  }
}

BufferQueue::Fate BufferQueue::Return(const Full& full) noexcept {
  const std::lock_guard lock(mutex_);
  if (loans_.erase(full.buffer) == 0) return Fate::kNotOurs;
  if (queued_bytes_ + full.valid_bytes > kMaxQueuedBytes) return Fate::kRefused;
  try {
    queue_.push_back(full);
  } catch (const std::bad_alloc&) {
    return Fate::kRefused;
  }
  queued_bytes_ += full.valid_bytes;
  return Fate::kQueued;
}

std::optional<BufferQueue::Full> BufferQueue::Take() noexcept {
  const std::lock_guard lock(mutex_);
  if (queue_.empty()) return std::nullopt;
  const Full full = queue_.front();
  queue_.pop_front();
  queued_bytes_ -= full.valid_bytes;
  return full;
}

void BufferQueue::Recycle(uint8_t* buffer) noexcept {
  const std::lock_guard lock(mutex_);
  const auto vacancy = std::ranges::find(spares_, nullptr);
  if (vacancy == spares_.end()) return std::free(buffer);
  *vacancy = buffer;
}

std::optional<uint64_t> BufferQueue::OldestLoan() noexcept {
  const std::lock_guard lock(mutex_);
  std::optional<uint64_t> oldest;
  for (const auto& [buffer, ns] : loans_) oldest = std::min(oldest.value_or(ns), ns);
  return oldest;
}

}  // namespace libprof::cuda
