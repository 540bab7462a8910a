#pragma once

#include <map>
#include <vector>

#include "collector/activity_recorder.h"

namespace libprof::cuda {

// Folds the polls that a thread makes one after another into one activity for each function and
// result. UCX makes a million a second while it waits for a copy.
// Threads: one at a time.
class PollCoalescer {
 public:
  explicit PollCoalescer(ActivityRecorder& recorder) : recorder_(recorder) {}

  // The shape's name must last.
  void Add(const ActivityShape& shape, const Activity& poll) {
    // A thread that does not poll for so long is doing something else.
    constexpr uint64_t kMaxBreakNs = 1'000'000;
    std::vector<Run>& runs = runs_[shape.numbers.thread];
    const auto run = std::ranges::find_if(runs, [&](const Run& own) {
      return own.shape.name.data() == shape.name.data() &&
             own.shape.numbers.result == shape.numbers.result;
    });
    if (run == runs.end()) return runs.push_back({shape, poll, 1, poll.duration});
    if (poll.begin - (run->span.begin + run->span.duration) > kMaxBreakNs) {
      return Write(std::exchange(*run, {shape, poll, 1, poll.duration}));
    }
    run->span.duration = poll.begin + poll.duration - run->span.begin;
    ++run->polls;
    run->inside_ns += poll.duration;
  }

  // For any other call of that thread.
  void End(uint32_t thread) {
    if (runs_.empty()) return;
    if (const auto ended = runs_.extract(thread)) {
      for (const Run& run : ended.mapped()) Write(run);
    }
  }

  void EndAll() {
    while (!runs_.empty()) End(runs_.begin()->first);
  }

 private:
  struct Run {
    ActivityShape shape;
    Activity span;
    uint64_t polls;
    uint64_t inside_ns;
  };

  void Write(const Run& run) {
    const Activity& span = run.span;
    recorder_.Add(run.shape, run.polls == 1
                                 ? span
                                 : Activity{span.begin, span.duration, run.inside_ns, run.polls});
  }

  ActivityRecorder& recorder_;
  std::map<uint32_t, std::vector<Run>> runs_;  // By thread.
};

}  // namespace libprof::cuda
