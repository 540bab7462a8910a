#include "preload/torch/phases.h"

#include <sys/prctl.h>
#include <unistd.h>

#include "collector/thread_id.h"
#include "preload/ranges.h"

namespace libprof::torch {
namespace {

// Times are ticks, and 0 where there is none.
struct Training {
  uint32_t generation = 0;
  std::array<uint32_t, kPhaseNames.size()> depths{};
  std::array<uint64_t, kPhaseNames.size()> ranges{};  // The ids of those that are open.
  uint64_t step_begin = 0;
  uint64_t optimizer_begin = 0;
  uint64_t optimizer_end = 0;  // Of the last one in this step.
  uint64_t saving_begin = 0;
  uint64_t first_node = 0;
  uint64_t last_node = 0;
  bool has_wrapper = false;

  uint32_t& DepthOf(Phase phase) { return depths[static_cast<size_t>(phase)]; }
  uint64_t& RangeOf(Phase phase) { return ranges[static_cast<size_t>(phase)]; }

  // The steps do not wait for a thread that only fetches ahead, or saves.
  bool IsInBackground() const { return step_begin == 0 && CurrentThreadId() != getpid(); }

  // A step begins with the first work after an optimizer has run, so that logging and saving belong
  // to the step before, and several optimizers to one step.
  void NoteWork(uint64_t ticks) {
    if (step_begin != 0 && optimizer_end == 0) return;
    if (step_begin != 0) AddRange(PhaseDomain(), kTrainingStep, step_begin, ticks);
    step_begin = ticks;
    optimizer_end = 0;
  }
};
[[gnu::tls_model("initial-exec")]] thread_local constinit Training own_training;

// A forked child is in none of its parent's phases.
Training& OwnTraining() noexcept {
  if (const uint32_t generation = process::generation; own_training.generation != generation)
    own_training = {.generation = generation};
  return own_training;
}

bool ShowsTraining(Phase phase) {
  return phase == Phase::kDataLoading || phase == Phase::kBackward || phase == Phase::kOptimizer;
}

}  // namespace

bool IsOfAutograd() noexcept {
  std::array<char, 17> name{};
  prctl(PR_GET_NAME, name.data());
  return std::string_view(name.data()).starts_with("pt_autograd");
}

void BeginPhase(Phase phase) noexcept {
  Training& own = OwnTraining();
  if (own.DepthOf(phase)++ != 0) return;
  // The compiler runs the model's passes on tensors that hold nothing.
  if (phase != Phase::kCompilation && own.DepthOf(Phase::kCompilation) != 0) return;
  // Activation checkpointing runs passes of its own within the backward pass.
  if (phase == Phase::kForward && own.DepthOf(Phase::kBackward) != 0) return;
  if ((phase == Phase::kForward || phase == Phase::kBackward) && IsOfAutograd()) return;
  own.has_wrapper = own.has_wrapper || phase == Phase::kForward;
  if (!process::HasTrace() && !ShowsTraining(phase)) return;
  const uint64_t now = Clock::Now();
  // A model is compiled when it is first called, so that is part of its step.
  if (phase == Phase::kCompilation && own.step_begin == 0) own.step_begin = now;
  const uint64_t first_node = phase != Phase::kCompilation ? std::exchange(own.first_node, 0) : 0;
  if (phase == Phase::kBackward && first_node != 0 && !own.has_wrapper) {
    own.NoteWork(first_node);
    AddRange(PhaseDomain(), NameOf(Phase::kForward), first_node, own.last_node);
  }
  if (phase == Phase::kOptimizer) {
    own.optimizer_begin = now;
    return;
  }
  if (phase == Phase::kDataLoading && own.IsInBackground()) {
    own.RangeOf(phase) = StartRange(PhaseDomain(), {"data loading in the background"});
    return;
  }
  if (phase != Phase::kCompilation) own.NoteWork(now);
  own.RangeOf(phase) = StartRange(PhaseDomain(), {NameOf(phase)});
}

void EndPhase(Phase phase) noexcept {
  Training& own = OwnTraining();
  if (own.DepthOf(phase) == 0 || --own.DepthOf(phase) != 0) return;
  if (const uint64_t range = std::exchange(own.RangeOf(phase), 0)) EndRange(range);
  if (own.optimizer_begin == 0) return;
  const uint64_t now = Clock::Now();
  // An optimizer may be given the passes as a closure. Its own work comes after them.
  if (phase == Phase::kBackward) own.optimizer_begin = now;
  if (phase != Phase::kOptimizer) return;
  AddRange(PhaseDomain(), NameOf(phase), std::exchange(own.optimizer_begin, 0), now);
  own.optimizer_end = now;
}

void NoteGraphNode() noexcept {
  Training& own = OwnTraining();
  if (own.has_wrapper || own.DepthOf(Phase::kBackward) + own.DepthOf(Phase::kCompilation) != 0)
    return;
  own.last_node = Clock::Now();
  if (own.first_node == 0) own.first_node = own.last_node;
}

void BeginSaving() noexcept { OwnTraining().saving_begin = Clock::Now(); }

void EndSaving() noexcept {
  Training& own = OwnTraining();
  const uint64_t begin = std::exchange(own.saving_begin, 0);
  if (begin == 0 || !process::HasTrace() || own.DepthOf(Phase::kCompilation) != 0) return;
  own.first_node = 0;
  const std::string_view name =
      own.IsInBackground() ? "checkpoint saving in the background" : NameOf(Phase::kCheckpoint);
  AddRange(PhaseDomain(), name, begin, Clock::Now());
}

void EndSteps() noexcept {
  Training& own = OwnTraining();
  if (own.step_begin == 0 || own.optimizer_end == 0) return;
  AddRange(PhaseDomain(), kTrainingStep, std::exchange(own.step_begin, 0), own.optimizer_end);
}

}  // namespace libprof::torch
