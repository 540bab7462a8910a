// The part of StatusFormatter that is about stacks and ranges.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "merge/base/formatter.h"
#include "merge/report/status_formatter.h"
#include "merge/report/text_table.h"
#include "merge/report/thread_formatter.h"
#include "merge/symbols/sampled_frames.h"
#include "proto/text.h"

namespace libprof {
namespace {

// Threads in the same functions, of any ranks.
struct StackFold {
  std::set<uint32_t> ranks;
  uint64_t threads = 0;
  std::vector<std::set<std::string>> lines;  // Of each frame.
};

std::string OneOrMore(const std::set<std::string>& lines) {
  if (lines.size() <= 2) return fmt::format("{}", fmt::join(lines, " or "));
  return fmt::format("{} and {}", *lines.begin(), Count(lines.size() - 1, "other line"));
}

std::string StateText(const ThreadStack& stack, const Catalog& catalog) {
  if (stack.state == ThreadState::kIo)
    return "reading or writing " + Printable(catalog.text(stack.name));
  return stack.state == ThreadState::kBlocked ? "blocked" : "running";
}

using FoldKey = std::pair<std::string, std::vector<std::string>>;  // The state, and the functions.

void AddToFold(const RankStatus& rank, const ThreadStack& stack, bool prefers_script,
               SourceNames& names, std::map<FoldKey, StackFold>& folds) {
  constexpr size_t kMaxFrames = 8;
  if (ProgramFrames(stack.stack, names, 1).empty()) return;
  std::vector<FrameRef> frames = ShownFrames(stack.stack, names);
  // Under a script, a framework's own frames would fill the room. Its threads have only those.
  if (prefers_script) {
    if (names.catalog().stacks()[stack.stack].script.empty()) return;
    std::erase_if(frames, [](const Source& frame) {
      return !frame.address.empty() || frame.file == "<libprof>";
    });
    if (frames.empty()) return;
  }
  frames.resize(std::min(frames.size(), kMaxFrames), frames.front());
  FoldKey key{(rank.liveness.IsAlive() ? "" : "was ") + StateText(stack, names.catalog()), {}};
  for (const Source& frame : frames) key.second.push_back(frame.Function());
  StackFold& fold = folds[key];
  fold.ranks.insert(rank.rank);
  ++fold.threads;
  fold.lines.resize(frames.size());
  for (size_t at = 0; at < frames.size(); ++at) {
    if (frames[at].get().line != 0) fold.lines[at].insert(Printable(frames[at].get().Line()));
  }
}

std::string RangeLines(const Status& status, const Catalog& catalog, std::string_view what) {
  constexpr size_t kMaxFolds = 8;
  constexpr size_t kMaxNames = 6;
  std::map<std::string, std::vector<uint32_t>> folds;
  for (const RankStatus& rank : status.ranks) {
    std::vector<std::string> names;
    for (const OpenRange& range :
         std::span(rank.ranges).last(std::min(rank.ranges.size(), kMaxNames)))
      names.push_back(Printable(Shortened(catalog.text(range.name))));
    if (!names.empty()) folds[fmt::format("{}", fmt::join(names, " > "))].push_back(rank.rank);
  }
  std::vector<std::pair<std::vector<uint32_t>, std::string>> sorted;
  sorted.reserve(folds.size());
  for (const auto& [names, ranks] : folds) sorted.emplace_back(ranks, names);
  std::ranges::sort(sorted, {}, [](const auto& fold) {
    return std::pair(fold.first.size(), fold.first.front());
  });
  std::string text = folds.empty() ? "" : fmt::format("\nOpen {}\n", what);
  for (const auto& [ranks, names] : std::span(sorted).first(std::min(sorted.size(), kMaxFolds)))
    text += fmt::format("  {}: {}\n", Ranges(ranks), names);
  return text + (sorted.size() > kMaxFolds ? "  and more (--json has all)\n" : "");
}

}  // namespace

std::string StatusFormatter::Now(std::span<const uint32_t> ranks) const {
  std::set<std::string> lines;
  for (const uint32_t number : ranks) {
    const RankStatus& rank = StatusOf(number);
    if (rank.stacks.empty() || std::ranges::any_of(rank.threads, &ThreadStatus::Waits)) continue;
    // A sample from before its last call says nothing of where it is now.
    const ThreadStack& stack = rank.stacks.front();
    if (!rank.threads.empty() && stack.age_ns > rank.threads.front().for_ns) continue;
    for (const Source& frame : ProgramFrames(stack.stack, names_, 1))
      lines.insert(Printable(frame.Text()));
  }
  return lines.empty() ? "" : "; last seen at " + OneOrMore(lines);
}

// The rarest come first, since the one that holds the others up is among them.
std::string StatusFormatter::Stacks() const {
  constexpr size_t kMaxFolds = 6;
  std::map<FoldKey, StackFold> folds;
  std::string denial;
  const bool prefers_script = run_.IsOfFramework();
  for (const RankStatus& rank : status_.ranks) {
    for (const ThreadStack& stack : rank.stacks) {
      if (stack.state != ThreadState::kIo && stack.name != 0) denial = catalog_.text(stack.name);
      AddToFold(rank, stack, prefers_script, names_, folds);
    }
  }
  std::vector<std::pair<FoldKey, StackFold>> sorted(folds.begin(), folds.end());
  std::ranges::stable_sort(sorted, {}, [](const auto& fold) {
    return std::pair(fold.second.ranks.size(), *fold.second.ranks.begin());
  });
  std::string text = folds.empty() && denial.empty() ? "" : "\nStacks, as last sampled\n";
  for (const auto& [key, fold] : std::span(sorted).first(std::min(sorted.size(), kMaxFolds))) {
    text += fmt::format(
        "  {}{}: {}\n", Ranks(std::vector(fold.ranks.begin(), fold.ranks.end())),
        fold.threads > fold.ranks.size() ? ", " + Count(fold.threads, "thread") : "", key.first);
    for (size_t at = 0; at < key.second.size(); ++at) {
      text += fmt::format("    {}{}\n", Printable(Shortened(key.second[at])),
                          fold.lines[at].empty() ? "" : " at " + OneOrMore(fold.lines[at]));
    }
  }
  if (sorted.size() > kMaxFolds)
    text += fmt::format("  and {} (--json has all)\n", Count(sorted.size() - kMaxFolds, "other"));
  if (!denial.empty())
    text += Wrapped("  ", "Running threads have none: " + WhyNoStack(denial) + ".");
  return text + RangeLines(status_, catalog_, prefers_script ? "ranges" : "NVTX ranges");
}

}  // namespace libprof
