// Named stretches of a thread's time, as NVTX and the training frameworks make them.
#pragma once

#include <string>

#include "collector/clock.h"
#include "preload/thread_recorder.h"
#include "proto/hash.h"

namespace libprof {

// Equal domains have one address, which stays valid for good. Null is the default domain.
using Domain = const std::string*;

struct RangeLabel {
  std::string_view text;
  Payload payload = Payload::kNone;
  uint64_t value = 0;
};

// Threads: one at a time, inside ThreadRecorder::With.
struct Range {
  Domain domain = nullptr;
  std::string name;
  uint64_t name_hash = HashBytes("");
  Payload payload = Payload::kNone;
  uint32_t thread = 0;
  int depth = 0;
  uint32_t generation = 0;
  Activity activity;

  // It begins now.
  [[gnu::always_inline]] void Describe(const ThreadRecorder& owner, Domain in,
                                       const RangeLabel& label) {
    // One byte past the limit, by which the recorder knows that it was cut.
    Rename(label.text.substr(0, kMaxActivityTextBytes + 1));
    domain = in;
    payload = label.payload;
    thread = owner.id();
    generation = process::generation;
    activity = {.begin = Clock::Now(), .value = label.value};
  }

  // One that is used again often gets the name that it had last.
  [[gnu::always_inline]] void Rename(std::string_view text) {
    if (name == text) return;
    name = text;
    name_hash = HashBytes(text);
  }

  [[gnu::always_inline]] void Record(ThreadRecorder& recorder, ActivityKind kind) const {
    Record(recorder, kind, activity);
  }

  [[gnu::always_inline]] void Record(ThreadRecorder& recorder, ActivityKind kind,
                                     const Activity& numbers) const {
    const uint64_t rest = uint64_t{thread} << 16 | uint64_t{static_cast<uint8_t>(payload)} << 8 |
                          static_cast<uint8_t>(kind);
    const uint64_t mixed =
        reinterpret_cast<uintptr_t>(domain) * 0xc2b2ae3d27d4eb4f + rest * 0x9e3779b97f4a7c15;
    recorder.activities().Add(kind, name_hash + (mixed ^ mixed >> 32), numbers, [&] {
      return ActivityShape{
          .numbers = {.kind = kind, .variant = static_cast<uint8_t>(payload), .thread = thread},
          .name = name,
          .detail = domain != nullptr ? std::string_view(*domain) : ""};
    });
  }

  [[gnu::always_inline]] void RecordEnd(ThreadRecorder& recorder) {
    activity.duration = Clock::End(activity.begin) - activity.begin;
    Record(recorder, ActivityKind::kRange);
  }
};

// Any thread may call these. Like all activities, they start the process's trace.

// A range that any thread may end. Its id is never 0.
uint64_t StartRange(Domain domain, const RangeLabel& label) noexcept;
void EndRange(uint64_t id) noexcept;

// A range of the calling thread that is over, or a mark. A kill before this call leaves no sign.
void AddRange(Domain domain, std::string_view name, uint64_t begin_ticks, uint64_t end_ticks,
              ActivityKind kind = ActivityKind::kRange) noexcept;

// Of kPhaseDomain.
Domain PhaseDomain() noexcept;

}  // namespace libprof
