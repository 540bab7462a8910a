#include "merge/analyse/memory/pools.h"

#include "proto/text.h"

namespace libprof {
namespace {

using PoolReadings = std::vector<const PoolUsage::Reading*>;

// A step's tensors come and go between two readings, so a leak is judged by each one's lowest.
PoolMemory MeasurePool(const RankTrace& rank, const PoolReadings& readings, size_t points,
                       const Steps& steps) {
  const PoolUsage::Reading& last = *readings.back();
  const std::string_view name(last.framework.data(), last.framework.size());
  PoolMemory pool{.framework = Printable(name.substr(0, name.find('\0'))),
                  .device = last.device,
                  .last_allocated = last.allocated,
                  .refusals = last.refusals};
  Series floor;
  Series allocated;
  for (const PoolUsage::Reading* reading : readings) {
    const bool has_peak = reading->peak > pool.peak;
    if (has_peak) {
      pool.peak = reading->peak;
      pool.peak_ns = reading->at_ns;
    }
    floor.Add({reading->at_ns, static_cast<double>(reading->lowest)});
    allocated.Add(
        {reading->at_ns, static_cast<double>(has_peak ? reading->peak : reading->allocated)});
    if (reading->reserved != kNoReading)
      pool.peak_reserved = std::max(pool.peak_reserved.value_or(0), reading->reserved);
  }
  if (last.limit != kNoReading && last.limit != 0) pool.limit = last.limit;
  if (last.reserved != kNoReading)
    pool.last_unused = last.reserved - std::min(last.allocated, last.reserved);
  pool.growth = MeasureGrowth(floor.levels(), steps);
  pool.curve = allocated.Outline(points);
  if (last.refusals == 0) return pool;
  pool.last_refusal = {rank.TimeAt(last.refused_ns), last.refused_bytes, last.refused_at_allocated};
  pool.out_of_memory = last.grew_again != 0 ? OutOfMemory::kPossibly : OutOfMemory::kCertainly;
  return pool;
}

}  // namespace

std::vector<PoolMemory> MeasurePools(const RankTrace& rank, const PoolUsage& usage, size_t points,
                                     const Steps& steps) {
  std::map<std::pair<PoolReading::Name, uint32_t>, PoolReadings> by_pool;
  for (const PoolUsage::Reading& reading : usage.readings)
    by_pool[{reading.framework, reading.device}].push_back(&reading);
  std::vector<PoolMemory> pools;
  pools.reserve(by_pool.size());
  for (const auto& [key, readings] : by_pool)
    pools.push_back(MeasurePool(rank, readings, points, steps));
  return pools;
}

}  // namespace libprof
