#include "merge/analyse/steps/cutter.h"

#include <array>
#include <utility>

namespace libprof {
namespace {

// Cuts a track into steps as its slices stream past. The opener is the first call to come of those
// that every step has. It begins a new step once the current step has had enough different calls
// and enough computing. The cut is placed before the lead, which is the computing that precedes the
// opener.
class PatternCutter final : public TrackObserver {
 public:
  PatternCutter(StepPattern pattern, StepSink sink)
      : pattern_(std::move(pattern)), sink_(std::move(sink)) {}

  void Add(std::span<const FlatSlice> slices) override {
    for (const FlatSlice& slice : slices) AddOne(slice);
  }

  void AddOne(const FlatSlice& slice) {
    if (slice.after_gap) Finish();
    const int64_t previous_ns = slice.after_gap ? slice.begin_ns : now_ns_.value_or(slice.begin_ns);
    now_ns_ = slice.end_ns;
    const bool follows_common = std::exchange(was_common_, false);
    if (follows_common || slice.after_gap) lead_.reset();
    if (IsLikeLead(slice.begin_ns - previous_ns)) lead_ = {previous_ns, step_.mpi_ns};
    if (!CanRepeat(slice)) {
      if (open_) step_.mpi_ns += slice.end_ns - slice.begin_ns;
      return;
    }
    Symbol& symbol = SymbolOf(slice.symbol);
    if (!opener_ && symbol.is_constant) opener_ = slice.symbol;
    if (slice.symbol == opener_ &&
        (!open_ || (symbols_ >= pattern_.symbols &&
                    slice.begin_ns - opened_ns_ - step_.mpi_ns >= pattern_.compute_ns))) {
      Open(open_ && lead_ ? *lead_ : Cut{previous_ns, step_.mpi_ns}, slice.begin_ns);
      if (follows_common) leads_ns_ = {leads_ns_[1], slice.begin_ns - previous_ns};
    }
    was_common_ = symbol.is_common;
    if (steps_ == 0 && symbol.is_common) led_in_ = true;
    if (!open_) return;
    if (slice.kind != FlatSlice::Kind::kWork) step_.mpi_ns += slice.end_ns - slice.begin_ns;
    Count(slice, symbol);
  }

  // The last step ends with the calls that steps have, and not with all that follows.
  void Finish() override {
    if (!std::exchange(open_, false)) return;
    if (commons_ == pattern_.common.size()) return sink_(whole_);
    // The program may leave its loop before calls that most rounds have, since they are the ones
    // with which its steps really begin. The first round is then a step only if they came before
    // it.
    if (constants_ != pattern_.constant.size() || !has_others_) return;
    whole_.drops_first = !led_in_ && first_has_others_;
    if (led_in_ || whole_.drops_first) sink_(whole_);
  }

 private:
  struct Symbol {
    uint64_t step = 0;  // In which it was last seen.
    bool is_common = false;
    bool is_constant = false;
  };

  struct Cut {
    int64_t at_ns = 0;
    int64_t mpi_ns = 0;  // Of the step that it ends.
  };

  // A step begins with the work that leads to its first call. Where that is much of the step, it
  // must not go to the step before when an occasional call comes between the two.
  bool IsLikeLead(int64_t work_ns) const {
    const int64_t usual_ns = leads_ns_[0] != 0 ? std::ranges::min(leads_ns_) : leads_ns_[1];
    return usual_ns > last_step_ns_ / 10 && work_ns >= usual_ns / 2;
  }

  void Open(Cut cut, int64_t opened_ns) {
    const int64_t early_mpi_ns = step_.mpi_ns - cut.mpi_ns;
    step_ = {step_.begin_ns, cut.at_ns, cut.mpi_ns};
    if (std::exchange(open_, true)) {
      sink_(step_);
      last_step_ns_ = step_.Length();
    }
    step_ = {cut.at_ns, cut.at_ns, early_mpi_ns};
    opened_ns_ = opened_ns - early_mpi_ns;
    lead_.reset();
    if (++steps_ == 2) first_has_others_ = has_others_;
    symbols_ = commons_ = constants_ = 0;
    in_tail_ = has_others_ = false;
  }

  Symbol& SymbolOf(uint32_t symbol) {
    for (auto next = static_cast<uint32_t>(seen_.size()); next <= symbol; ++next)
      seen_.push_back({0, pattern_.common.contains(next), pattern_.constant.contains(next)});
    return seen_[symbol];
  }

  void Count(const FlatSlice& slice, Symbol& symbol) {
    has_others_ = has_others_ || !symbol.is_common;
    in_tail_ = in_tail_ || (!symbol.is_common && commons_ == pattern_.common.size());
    if (std::exchange(symbol.step, steps_) != steps_) {
      ++symbols_;
      commons_ += symbol.is_common ? 1 : 0;
      constants_ += symbol.is_constant ? 1 : 0;
    }
    if (!in_tail_ && symbol.is_common) whole_ = {step_.begin_ns, slice.end_ns, step_.mpi_ns};
  }

  const StepPattern pattern_;
  StepSink sink_;
  std::vector<Symbol> seen_;
  std::optional<uint32_t> opener_;
  std::optional<int64_t> now_ns_;
  bool open_ = false;
  uint64_t steps_ = 0;
  StepSpan step_;
  StepSpan whole_;  // The step, if it turns out to be the last.
  int64_t opened_ns_ = 0;
  int64_t last_step_ns_ = 0;
  // The latest two that came straight after a common call. The shorter is taken as the usual one.
  std::array<int64_t, 2> leads_ns_{};
  std::optional<Cut> lead_;  // Before the latest such work since a common call.
  bool was_common_ = false;
  size_t symbols_ = 0;
  size_t commons_ = 0;
  size_t constants_ = 0;
  bool in_tail_ = false;
  bool has_others_ = false;  // Than the common calls.
  bool first_has_others_ = false;
  bool led_in_ = false;  // A common call came before the first round.
};

class RangeCutter final : public TrackObserver {
 public:
  RangeCutter(const ScratchList<NamedSpan>& ranges, uint32_t name, StepSink sink)
      : ranges_(ranges.Forwards()), name_(name), sink_(std::move(sink)) {
    Load(kLongAgoNs);
  }

  void Add(std::span<const FlatSlice> slices) override {
    for (const FlatSlice& slice : slices) AddOne(slice);
  }

  void AddOne(const FlatSlice& slice) {
    while (step_ && step_->begin_ns < slice.end_ns) {
      step_->mpi_ns += std::max<int64_t>(
          std::min(slice.end_ns, step_->end_ns) - std::max(slice.begin_ns, step_->begin_ns), 0);
      if (step_->end_ns > slice.end_ns) return;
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

  ScratchList<NamedSpan>::Reader ranges_;
  uint32_t name_;
  StepSink sink_;
  std::optional<StepSpan> step_;
};

}  // namespace

std::unique_ptr<TrackObserver> CutByPattern(const StepPattern& pattern, StepSink sink) {
  return std::make_unique<PatternCutter>(pattern, std::move(sink));
}

std::unique_ptr<TrackObserver> CutByRange(const ScratchList<NamedSpan>& ranges, uint32_t name,
                                          StepSink sink) {
  return std::make_unique<RangeCutter>(ranges, name, std::move(sink));
}

}  // namespace libprof
