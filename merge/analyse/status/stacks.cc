#include "merge/analyse/status/stacks.h"

#include "merge/read/activity_reader.h"

namespace libprof {
namespace {

void FindStacks(const RankTrace& trace, ReadContext& context, RankStatus& rank) {
  // A sample of a thread in the kernel has no stack, and one this much older may stand in.
  constexpr int64_t kStandInNs = 1'000'000'000;
  std::map<uint32_t, RunActivity> latest;
  ActivityReader reader(trace, context, ActivityReader::Part::kSamples);
  for (RunActivity sample; reader.Next(sample);) {
    const uint32_t thread = sample.shape.thread;
    if (sample.State() == ThreadState::kUnknown) rank.why_unsampled = sample.name;
    if (sample.State() == ThreadState::kEnded) latest.erase(thread);
    if (thread == 0 || sample.State() == ThreadState::kEnded) continue;
    RunActivity& known = latest[thread];
    if (sample.stack != 0 || known.stack == 0 || sample.name != 0 ||
        sample.begin_ns - known.begin_ns > kStandInNs)
      known = sample;
  }
  std::map<uint32_t, uint32_t> numbers;
  for (const ThreadTrace& thread : trace.threads) numbers[thread.os_thread_id] = thread.index;
  uint32_t next = trace.threads.empty() ? 0 : trace.threads.back().index + 1;
  if (latest.contains(trace.process.pid) && numbers.emplace(trace.process.pid, next).second) ++next;
  for (const auto& [thread, sample] : latest) {
    if (numbers.emplace(thread, next).second) ++next;
    rank.stacks.push_back({numbers[thread], thread, sample.State(),
                           std::max<int64_t>(rank.life.seen_ns - sample.begin_ns, 0), sample.stack,
                           sample.name});
  }
  std::ranges::sort(rank.stacks, {}, &ThreadStack::thread);
}

void FindOpenRanges(const RankTrace& trace, ReadContext& context, RankStatus& rank) {
  // By their begin, their thread and their id. One that has ended comes before its repeats.
  std::map<std::tuple<uint64_t, uint32_t, uint64_t>, uint32_t> open;
  std::set<std::tuple<uint64_t, uint32_t, uint64_t>> ended;
  ActivityReader reader(trace, context);
  for (RunActivity range; reader.Next(range);) {
    const bool is_repeat = range.shape.kind == ActivityKind::kOpenRange;
    if (!is_repeat && range.shape.kind != ActivityKind::kRange) continue;
    const std::tuple key(is_repeat ? range.value : range.begin_ticks, range.shape.thread, range.id);
    if (!is_repeat && !range.unfinished) {
      ended.insert(key);
    } else if (!ended.contains(key)) {
      open[key] = range.name;
    }
  }
  for (const auto& [key, name] : open) {
    rank.ranges.push_back(
        {name, std::max<int64_t>(rank.life.seen_ns - trace.scale.Time(std::get<0>(key)), 0)});
  }
}

}  // namespace

void FindStacksAndRanges(const RankTrace& trace, ReadContext& context, RankStatus& rank) {
  FindStacks(trace, context, rank);
  FindOpenRanges(trace, context, rank);
}

}  // namespace libprof
