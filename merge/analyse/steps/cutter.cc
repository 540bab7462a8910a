#include "merge/analyse/steps/cutter.h"

#include <utility>

namespace libprof {
namespace {

class PatternCutter final : public StepCutter {
 public:
  PatternCutter(const StepPattern& pattern, Sink sink)
      : pattern_(pattern), sink_(std::move(sink)) {}

  void Add(const Stint& stint) override {
    if (stint.after_gap) Finish();
    const int64_t previous_ns = stint.after_gap ? stint.begin_ns : now_ns_.value_or(stint.begin_ns);
    now_ns_ = stint.end_ns;
    if (CanRepeat(stint)) {
      if (!opener_ && pattern_.constant.contains(stint.symbol)) opener_ = stint.symbol;
      if (stint.symbol == opener_ &&
          (!open_ || (symbols_ >= pattern_.symbols &&
                      stint.begin_ns - opened_ns_ - step_.mpi_ns >= pattern_.compute_ns))) {
        Open(previous_ns, stint.begin_ns);
      }
    }
    if (steps_ == 0 && CanRepeat(stint) && pattern_.common.contains(stint.symbol)) led_in_ = true;
    if (!open_) return;
    if (stint.kind != Stint::Kind::kWork) step_.mpi_ns += stint.end_ns - stint.begin_ns;
    if (CanRepeat(stint)) Count(stint);
  }

  // The last step ends with the calls that steps have, and not with all that follows.
  void Finish() override {
    if (!std::exchange(open_, false)) return;
    if (commons_ == pattern_.common.size()) return sink_(whole_);
    // The program may leave its loop before calls that most rounds have, since they are the ones
    // with which its steps really begin. The first round is then a step only if they came before
    // it.
    if (constants_ != pattern_.constant.size() || !has_others_) return;
    whole_.voids_first = !led_in_ && first_has_others_;
    if (led_in_ || whole_.voids_first) sink_(whole_);
  }

 private:
  struct Symbol {
    uint64_t step = 0;  // In which it was last seen.
    bool is_common = false;
    bool is_constant = false;
  };

  void Open(int64_t begin_ns, int64_t opened_ns) {
    step_.end_ns = begin_ns;
    if (std::exchange(open_, true)) sink_(step_);
    step_ = {begin_ns};
    opened_ns_ = opened_ns;
    if (++steps_ == 2) first_has_others_ = has_others_;
    symbols_ = commons_ = constants_ = 0;
    in_tail_ = has_others_ = false;
  }

  void Count(const Stint& stint) {
    const auto [entry, added] = seen_.try_emplace(stint.symbol);
    Symbol& symbol = entry.value();
    if (added) {
      symbol = {0, pattern_.common.contains(stint.symbol),
                pattern_.constant.contains(stint.symbol)};
    }
    has_others_ = has_others_ || !symbol.is_common;
    in_tail_ = in_tail_ || (!symbol.is_common && commons_ == pattern_.common.size());
    if (std::exchange(symbol.step, steps_) != steps_) {
      ++symbols_;
      commons_ += symbol.is_common ? 1 : 0;
      constants_ += symbol.is_constant ? 1 : 0;
    }
    if (!in_tail_ && symbol.is_common) whole_ = {step_.begin_ns, stint.end_ns, step_.mpi_ns};
  }

  const StepPattern& pattern_;
  Sink sink_;
  tsl::robin_map<uint32_t, Symbol> seen_;
  std::optional<uint32_t> opener_;
  std::optional<int64_t> now_ns_;
  bool open_ = false;
  uint64_t steps_ = 0;
  StepSpan step_;
  StepSpan whole_;  // The step, if it turns out to be the last.
  int64_t opened_ns_ = 0;
  size_t symbols_ = 0;
  size_t commons_ = 0;
  size_t constants_ = 0;
  bool in_tail_ = false;
  bool has_others_ = false;  // Than the common calls.
  bool first_has_others_ = false;
  bool led_in_ = false;  // A common call came before the first round.
};

class RangeCutter final : public StepCutter {
 public:
  RangeCutter(const ScratchLog<NamedSpan>& ranges, uint32_t rank, uint32_t name, Sink sink)
      : ranges_(ranges, rank), name_(name), sink_(std::move(sink)) {
    Load(kLongAgoNs);
  }

  void Add(const Stint& stint) override {
    while (step_ && step_->begin_ns < stint.end_ns) {
      step_->mpi_ns += std::max<int64_t>(
          std::min(stint.end_ns, step_->end_ns) - std::max(stint.begin_ns, step_->begin_ns), 0);
      if (step_->end_ns > stint.end_ns) return;
      sink_(*step_);
      Load(step_->end_ns);
    }
  }

  void Finish() override {
    for (; step_; Load(step_->end_ns)) sink_(*step_);
  }

 private:
  void Load(int64_t after_ns) {
    step_.reset();
    for (const NamedSpan* range = nullptr; !step_ && (range = ranges_.Peek()) != nullptr;
         ranges_.Pop()) {
      if (range->id == name_ && range->begin_ns >= after_ns)
        step_ = {range->begin_ns, range->end_ns};
    }
  }

  ScratchLog<NamedSpan>::Reader ranges_;
  uint32_t name_;
  Sink sink_;
  std::optional<StepSpan> step_;
};

}  // namespace

std::unique_ptr<StepCutter> StepCutter::ByPattern(const StepPattern& pattern, Sink sink) {
  return std::make_unique<PatternCutter>(pattern, std::move(sink));
}

std::unique_ptr<StepCutter> StepCutter::ByRange(const ScratchLog<NamedSpan>& ranges, uint32_t rank,
                                                uint32_t name, Sink sink) {
  return std::make_unique<RangeCutter>(ranges, rank, name, std::move(sink));
}

}  // namespace libprof
