#include "merge/analyse/status/stacks.h"

#include "merge/read/activity_reader.h"
#include "proto/training.h"

namespace libprof {
namespace {

void FindStacks(const RankTrace& trace, int64_t until_ns, ReadContext& context, RankStatus& rank) {
  // A sample of a thread in the kernel has no stack, and one this much older may stand in.
  constexpr int64_t kStandInNs = 1'000'000'000;
  std::map<uint32_t, RunActivity> latest;
  ActivityReader reader(trace, context, ActivityReader::Part::kSamples);
  for (RunActivity sample; reader.Next(sample) && sample.begin_ns <= until_ns;) {
    const uint32_t thread = sample.shape.thread;
    if (sample.State() == ThreadState::kUnknown) rank.why_unsampled = sample.name;
    if (sample.State() == ThreadState::kEnded) latest.erase(thread);
    if (sample.IsOfUnreachedThreads() || sample.State() == ThreadState::kEnded) continue;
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
                           std::max<int64_t>(rank.liveness.seen_ns - sample.begin_ns, 0),
                           sample.stack, sample.name});
  }
  std::ranges::sort(rank.stacks, {}, &ThreadStack::thread);
}

// When a rank that has since exited got the exception that ended its last wait. What it did
// afterwards says nothing about that.
int64_t GaveUpNs(const RankTrace& trace, ReadContext& context) {
  int64_t ns = kNeverNs;
  if (!trace.exited || trace.process.framework.empty()) return ns;
  ActivityReader reader(trace, context);
  for (RunActivity mark; reader.Next(mark);) {
    if (mark.shape.kind == ActivityKind::kMark && context.catalog.text(mark.name) == kFailureMark)
      ns = mark.begin_ns;
  }
  return ns;
}

void FindOpenRanges(const RankTrace& trace, int64_t at_ns, ReadContext& context, RankStatus& rank) {
  // By their begin, their thread and their id. One that has ended comes before its repeats.
  std::map<std::tuple<uint64_t, uint32_t, uint64_t>, uint32_t> open;
  std::set<std::tuple<uint64_t, uint32_t, uint64_t>> ended;
  ActivityReader reader(trace, context);
  for (RunActivity range; reader.Next(range) && range.begin_ns <= at_ns;) {
    const bool is_repeat = range.shape.kind == ActivityKind::kOpenRange;
    if (!is_repeat && range.shape.kind != ActivityKind::kRange) continue;
    const std::tuple key(is_repeat ? range.value : range.begin_ticks, range.shape.thread, range.id);
    if (!is_repeat && !range.unfinished && range.end_ns < at_ns) {
      ended.insert(key);
    } else if (!ended.contains(key)) {
      open[key] = range.name;
    }
  }
  for (const auto& [key, name] : open) {
    rank.ranges.push_back(
        {name, std::max<int64_t>(rank.liveness.seen_ns - trace.scale.Time(std::get<0>(key)), 0)});
  }
}

}  // namespace

void FindStacksAndRanges(const RankTrace& trace, ReadContext& context, RankStatus& rank) {
  const int64_t until_ns = GaveUpNs(trace, context);
  FindStacks(trace, until_ns, context, rank);
  FindOpenRanges(trace, until_ns, context, rank);
}

}  // namespace libprof
