#include "preload/ranges.h"

#include <unordered_map>

#include "proto/training.h"

namespace libprof {
namespace {

// Past this, ranges are counted and not recorded: some programs never end theirs.
constexpr size_t kMaxStarted = size_t{1} << 16;

// Under process::TableMutex, and never destroyed.
std::unordered_map<uint64_t, Range>& Started() {
  static auto* const started = new std::unordered_map<uint64_t, Range>;
  return *started;
}

}  // namespace

uint64_t StartRange(Domain domain, const RangeLabel& label) noexcept {
  static std::atomic<uint64_t> ids = 0;
  const uint64_t id = ++ids;
  ThreadRecorder::With([&](ThreadRecorder& thread) {
    Range range;
    range.Describe(thread, domain, label);
    range.activity.id = id;
    {
      const std::lock_guard lock(process::TableMutex());
      if (Started().size() == kMaxStarted) return ThreadRecorder::CountLoss();
      Started().emplace(id, range);
    }
    range.Record(thread, ActivityKind::kRangeBegin);
  });
  return id;
}

void EndRange(uint64_t id) noexcept {
  ThreadRecorder::With([&](ThreadRecorder& thread) {
    std::unique_lock lock(process::TableMutex());
    auto ended = Started().extract(id);
    lock.unlock();
    if (ended && ended.mapped().generation == process::generation) ended.mapped().RecordEnd(thread);
  });
}

void AddRange(Domain domain, std::string_view name, uint64_t begin_ticks, uint64_t end_ticks,
              ActivityKind kind) noexcept {
  ThreadRecorder::With([&](ThreadRecorder& thread) {
    auto& range = thread.Get<Range>();
    range.Describe(thread, domain, {name});
    range.Record(
        thread, kind,
        {.begin = begin_ticks, .duration = std::max(end_ticks, begin_ticks) - begin_ticks});
  });
}

// The text is short enough to need no allocation, and so nothing to be freed at exit.
Domain PhaseDomain() noexcept {
  static const std::string domain(kPhaseDomain);
  return &domain;
}

}  // namespace libprof
