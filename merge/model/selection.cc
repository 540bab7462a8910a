#include "merge/model/selection.h"

#include <fmt/format.h>

#include <stdexcept>
#include <string>

#include "merge/base/error.h"
#include "merge/base/formatter.h"
#include "proto/text.h"

namespace libprof {
namespace {

bool ParseSeconds(std::string_view text, int64_t& ns) {
  const std::optional<int64_t> parsed = text.empty() ? ns : ParseNs(text);
  ns = parsed.value_or(ns);
  return parsed.has_value();
}

}  // namespace

void Selection::SetRanks(std::string_view list) {
  const std::optional<RankList> parsed = RankList::Parse(list);
  if (!parsed)
    throw std::invalid_argument(ShellWord(list) + " is not a list of ranks such as 0-3,8");
  ranks = *parsed;
}

void Selection::SetWindow(std::string_view window) {
  const size_t colon = window.find(':');
  if (colon == std::string_view::npos || !ParseSeconds(window.substr(0, colon), begin_ns) ||
      !ParseSeconds(window.substr(colon + 1), end_ns) || end_ns <= begin_ns) {
    throw std::invalid_argument(
        ShellWord(window) +
        " is not BEGIN:END in seconds from the start, such as 1.5:2, :2 or 1.5:");
  }
}

void Selection::RequireRankOf(const Run& run) const {
  if (std::ranges::none_of(run.ranks,
                           [&](const RankTrace& rank) { return HasRank(rank.process.rank); })) {
    throw Error(fmt::format("--ranks names no rank with a trace.\nThe run has ranks 0 to {}.",
                            std::max(run.world_size - 1, run.ranks.back().process.rank)));
  }
}

void Selection::RequireBeginBy(int64_t run_end_ns) const {
  if (Overlaps(0, run_end_ns)) return;
  throw Error(
      fmt::format("--window begins after the run has ended.\nIt lasted {}.", Duration(run_end_ns)));
}

void Selection::RequirePartOf(const Run& run) const {
  RequireRankOf(run);
  RequireBeginBy(run.EndNs());
}

}  // namespace libprof
