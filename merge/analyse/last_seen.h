#pragma once

#include <string>
#include <vector>

#include "merge/read/thread_reader.h"

namespace libprof {

// Where the ranks that did not finish MPI_Finalize were at the end of their traces.
class LastSeen {
 public:
  struct First {
    std::optional<uint32_t> rank;  // Nothing if several stopped together, after a long wait.
    bool certain = false;          // Otherwise several stopped together, and it is the likeliest.
    std::string where;
  };

  enum class State : uint8_t { kAborting, kOutside, kInside };
  struct Place {
    State state = State::kOutside;
    Shape shape;  // Of the call that it is in, or else of its last. Site 0 if it has none.
    int64_t since_ns = 0;
  };

  LastSeen(const Run& run, const Catalog& catalog)
      : run_(run), catalog_(catalog), ranks_(run.ranks.size()) {}

  // `rank` is an index into Run::ranks.
  void OnEvent(uint32_t rank, const RunEvent& event);

  Place& operator[](uint32_t rank) { return ranks_[rank]; }

  // Of the ranks that aborted or died.
  std::optional<First> FirstToStop() const;

  // One warning, if there are such ranks. Like ranks are folded. Those that aborted come first, and
  // then those outside MPI, since the others may only have been waiting for them.
  void AddWarning(std::vector<std::string>& warnings) const;

 private:
  bool IsKnown(size_t rank) const;
  std::string Describe(const Place& place, bool alone) const;

  const Run& run_;
  const Catalog& catalog_;
  std::vector<Place> ranks_;
};

}  // namespace libprof
