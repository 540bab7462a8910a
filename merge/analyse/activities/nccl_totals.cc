#include "merge/analyse/activities/nccl_totals.h"

#include <bit>
#include <cmath>

namespace libprof {
namespace {

// Whether the size that each member gives is one block of a larger whole.
bool CountsBlocks(NcclFunction function) {
  using enum NcclFunction;
  return function == kAllGather || function == kReduceScatter || function == kAllToAll ||
         function == kGather || function == kScatter;
}

void SetBandwidths(NcclFunction function, NcclSummary::Row& row) {
  const std::optional<double> known = row.timed.BytesPerSecond();
  if (!known || (CountsBlocks(function) && row.members == 0)) return;
  const double rate = *known;
  row.algorithm_bytes_per_s = rate;
  const bool all_reduce = function == NcclFunction::kAllReduce;
  if (!all_reduce && !CountsBlocks(function)) {
    if (function != NcclFunction::kOther) row.bus_bytes_per_s = rate;
  } else if (row.members != 0) {
    row.bus_bytes_per_s = rate * (all_reduce ? 2 : 1) * (row.members - 1) / row.members;
  }
}

int64_t ShareOf(double share, int64_t ns) {
  return TickScale::Clamp(std::round(share * static_cast<double>(ns)));
}

// The others' kernels spend the rest of their time waiting for the last one.
NcclSummary::Row RowOfMatch(const NcclOperation& last, const NcclMatch& match) {
  const bool message = IsPointToPoint(last.function);
  uint32_t members = message ? 2 : last.members;
  if (members == 0 && match.whole) members = static_cast<uint32_t>(match.parts.size());
  const uint64_t bytes = last.bytes * (CountsBlocks(last.function) ? std::max(members, 1U) : 1);
  NcclSummary::Row row{message ? NcclFunction::kSend : last.function, members, bytes, bytes};
  row.all.Add(0, bytes);
  if (last.has_kernel) row.timed.Add(ShareOf(last.transfer_share, last.kernel_ns), bytes);
  return row;
}

NcclSummary::Latecomer LatecomerOf(uint32_t rank, const NcclPart& last, const NcclMatch& match) {
  if (!last.operation.has_kernel) return {rank, 1};
  int64_t waited_ns = 0;
  for (const NcclPart& part : match.parts) {
    const int64_t ns = std::max<int64_t>(std::min(last.begin_ns, part.end_ns) - part.begin_ns, 0);
    AddTime(waited_ns, ShareOf(part.operation.wait_share, ns));
  }
  return {rank, 1, waited_ns};
}

void AddTo(NcclTotals& totals, const NcclSummary::Row& own) {
  const auto [entry, added] =
      totals.rows.try_emplace({own.function, own.members, std::bit_width(own.min_bytes)}, own);
  if (added) return;
  NcclSummary::Row& row = entry->second;
  row.min_bytes = std::min(row.min_bytes, own.min_bytes);
  row.max_bytes = std::max(row.max_bytes, own.max_bytes);
  row.all.Add(own.all);
  row.timed.Add(own.timed);
}

void AddTo(NcclTotals& totals, const NcclSummary::Latecomer& own) {
  NcclSummary::Latecomer& latecomer = totals.latecomers[own.rank];
  latecomer.rank = own.rank;
  latecomer.count += own.count;
  if (own.waited_ns)
    AddTime(latecomer.waited_ns.emplace(latecomer.waited_ns.value_or(0)), *own.waited_ns);
}

}  // namespace

void NcclTotals::Add(const Run& run, const NcclMatch& match) {
  ++(match.whole ? summary.matched : summary.unmatched);
  size_t kernels = 0;
  for (const NcclPart& part : match.parts) kernels += part.operation.has_kernel ? 1 : 0;
  summary.without_kernel += match.parts.size() - kernels;
  const NcclPart& last = match.Last();
  AddTo(*this, RowOfMatch(last.operation, match));
  // A call and a kernel say nothing about which rank was later, and nobody waits for a capture.
  if (match.whole && match.parts.size() > 1 && kernels % match.parts.size() == 0 &&
      !last.operation.captured)
    AddTo(*this, LatecomerOf(run.ranks[last.rank].process.rank, last, match));
}

void NcclTotals::Merge(const NcclTotals& other) {
  summary.matched += other.summary.matched;
  summary.unmatched += other.summary.unmatched;
  summary.without_kernel += other.summary.without_kernel;
  for (const auto& [key, row] : other.rows) AddTo(*this, row);
  for (const auto& [rank, latecomer] : other.latecomers) AddTo(*this, latecomer);
}

std::optional<NcclSummary> NcclTotals::Finish() {
  if (rows.empty()) return std::nullopt;
  for (auto& [key, row] : rows) {
    SetBandwidths(row.function, row);
    summary.rows.push_back(row);
  }
  std::ranges::stable_sort(summary.rows, std::greater(), [](const NcclSummary::Row& row) {
    return std::pair(row.timed.time_ns, row.all.bytes);
  });
  for (const auto& [rank, latecomer] : latecomers) summary.latecomers.push_back(latecomer);
  std::ranges::stable_sort(summary.latecomers, std::greater(), [](const auto& latecomer) {
    return std::pair(latecomer.waited_ns.value_or(0), latecomer.count);
  });
  return summary;
}

}  // namespace libprof
