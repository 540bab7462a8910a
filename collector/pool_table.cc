#include "collector/pool_table.h"

#include <algorithm>

#include "collector/clock.h"

namespace libprof {

void Pool::Set(const PoolCounters& counters) noexcept {
  constexpr auto kRelaxed = std::memory_order_relaxed;
  const uint64_t now = counters.allocated;
  if (now > allocated_.load(kRelaxed)) grew_again_.store(true, kRelaxed);
  if (now < lowest_.load(kRelaxed)) lowest_.store(now, kRelaxed);
  peak_.store(
      std::max({peak_.load(kRelaxed), now, counters.peak != kNoReading ? counters.peak : 0}),
      kRelaxed);
  reserved_.store(counters.reserved, kRelaxed);
  limit_.store(counters.limit, kRelaxed);
  allocated_.store(now, std::memory_order_release);
}

uint32_t Pool::Refuse(uint64_t bytes, const PoolCounters& counters) noexcept {
  Set(counters);
  grew_again_ = false;
  refused_ns_ = Clock::MonotonicNs();
  refused_bytes_ = bytes;
  refused_at_allocated_ = counters.allocated;
  return ++refusals_;
}

PoolReading Pool::Read() const noexcept {
  const uint64_t allocated = allocated_;
  const uint32_t refusals = refusals_;
  return {.monotonic_ns = Clock::MonotonicNs(),
          .framework = framework_,
          .device = device_,
          .allocated = allocated,
          .lowest = std::min<uint64_t>(lowest_, allocated),
          .peak = peak_,
          .reserved = reserved_,
          .limit = limit_,
          .refusals = refusals,
          .grew_again = refusals != 0 && grew_again_ ? 1U : 0U,
          .refused_ns = refused_ns_,
          .refused_bytes = refused_bytes_,
          .refused_at_allocated = refused_at_allocated_};
}

// One that is only claimed is another pool's, since each has one thread at a time.
Pool* PoolTable::Find(std::string_view framework, uint32_t device) noexcept {
  PoolReading::Name name{};
  framework.copy(name.data(), name.size());
  for (Pool& pool : pools_) {
    Pool::Stage stage = pool.stage_.load(std::memory_order_acquire);
    if (stage == Pool::Stage::kNamed && pool.device_ == device && pool.framework_ == name)
      return &pool;
    if (stage != Pool::Stage::kFree ||
        !pool.stage_.compare_exchange_strong(stage, Pool::Stage::kClaimed))
      continue;
    pool.framework_ = name;
    pool.device_ = device;
    pool.stage_ = Pool::Stage::kNamed;
    return &pool;
  }
  return nullptr;
}

}  // namespace libprof
