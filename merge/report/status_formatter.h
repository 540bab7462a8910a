// Formats a Status, for its text and its JSON alike.
#pragma once

#include <span>

#include "merge/analyse/status/status.h"
#include "merge/symbols/source_names.h"

namespace libprof {

class StatusFormatter {
 public:
  // How much a description tells apart.
  enum class Detail : uint8_t { kFunction, kAll };

  StatusFormatter(const Run& run, const Status& status, const Catalog& catalog, SourceNames& names)
      : run_(run), status_(status), catalog_(catalog), names_(names) {}

  // MPI_Recv from rank 1, tag 5, on MPI_COMM_WORLD
  std::string Of(const OpenOperation& operation) const;
  // What it is doing, with no time and no word of its state.
  std::string Of(const RankStatus& rank, Detail detail) const;
  // One or more lines.
  std::string Of(const Diagnosis& finding) const;

  // " at halo.f90:88", for some of the Catalog's sites. Empty for none.
  std::string At(const std::set<uint32_t>& sites) const;

  // "; now at solver.c:40 in relax", for ranks whose main threads are outside MPI. Empty if
  // unknown.
  std::string Now(std::span<const uint32_t> ranks) const;
  // The section on the threads' stacks and ranges, of like ranks together. Empty if there are none.
  std::string Stacks() const;

  // How old the view may be. Empty if no rank is running.
  std::string Staleness() const;

 private:
  std::string Of(const ThreadStatus& thread, Detail detail) const;
  std::string CallOf(const Diagnosis& finding, bool own) const;
  std::string Disagreement(const Diagnosis& finding) const;
  std::string_view Escape(const Diagnosis& finding) const;
  std::string Absence(const Diagnosis& finding) const;
  std::string Folded(std::span<const uint32_t> ranks) const;
  const RankStatus& StatusOf(uint32_t rank) const;

  const Run& run_;
  const Status& status_;
  const Catalog& catalog_;
  SourceNames& names_;
};

// Ranks with one description.
struct Fold {
  std::string text;
  std::string ending;  // In brackets, if they aborted or died.
  std::vector<uint32_t> ranks;
  std::vector<int64_t> times_ns;  // That they have been where they are.
  std::set<uint32_t> sites;       // Of the calls that they are in, or else of their last.
};

// In order of their first ranks. If there would be more than `most`, peers and tags are left out.
std::vector<Fold> FoldRanks(const StatusFormatter& formatter,
                            std::span<const RankStatus* const> ranks, size_t most);

std::string_view NameOf(RankState state);
std::string NameOf(const NcclOperation& operation);

// Of the running ranks' signs of life, the oldest's age; and the longest time between their
// flushes.
struct Freshness {
  std::optional<int64_t> age_ns;
  int64_t flush_ns = 0;
};
Freshness FreshnessOf(const Run& run, const Status& status);

}  // namespace libprof
