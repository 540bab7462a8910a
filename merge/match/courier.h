#pragma once

#include <algorithm>
#include <cstring>
#include <functional>
#include <utility>

#include "merge/base/team.h"

namespace libprof {

// Carries small records between the members of a team while each sweeps its own ranks.
class Courier {
 public:
  // Takes a member, and what it is to get.
  template <typename Record>
  using Route = std::function<void(uint32_t, const Record&)>;

  Courier(Team& team, size_t ranks) : team_(team), ranks_(ranks), outboxes_(team.size()) {}

  Team& team() const { return team_; }
  // `rank` is an index into Run::ranks.
  uint32_t OwnerOf(uint32_t rank) const { return team_.OwnerOf(rank, ranks_); }
  bool Owns(uint32_t rank) const { return team_.size() == 1 || OwnerOf(rank) == team_.member(); }

  // All members must add the same routes in the same order. What `on_arrival` sends goes with the
  // next delivery.
  template <typename Record, typename Arrive>
  Route<Record> AddRoute(Arrive on_arrival) {
    static_assert(std::is_trivially_copyable_v<Record>);
    const auto route = static_cast<char>(routes_.size());
    routes_.emplace_back([on_arrival](const char* bytes) {
      Record record;
      std::memcpy(&record, bytes, sizeof record);
      on_arrival(record);
      return sizeof record;
    });
    return [this, route](uint32_t member, const Record& record) {
      (outboxes_[member] += route).append(reinterpret_cast<const char*>(&record), sizeof record);
    };
  }

  // Returns the least `front_ns` of any member.
  int64_t Deliver(int64_t front_ns = 0) {
    for (std::string& outbox : outboxes_)
      outbox.append(reinterpret_cast<const char*>(&front_ns), sizeof front_ns);
    for (const std::string& parcel :
         team_.Exchange(std::exchange(outboxes_, std::vector<std::string>(team_.size())))) {
      const size_t end = parcel.size() - sizeof front_ns;
      for (size_t at = 0; at < end;) at += 1 + routes_[parcel[at]](&parcel[at + 1]);
      int64_t theirs_ns = 0;
      std::memcpy(&theirs_ns, &parcel[end], sizeof theirs_ns);
      front_ns = std::min(front_ns, theirs_ns);
    }
    return front_ns;
  }

 private:
  Team& team_;
  size_t ranks_;
  std::vector<std::string> outboxes_;
  std::vector<std::function<size_t(const char*)>> routes_;
};

}  // namespace libprof
