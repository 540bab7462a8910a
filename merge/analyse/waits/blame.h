#pragma once

#include "merge/analyse/profile.h"
#include "merge/analyse/waits/history.h"

namespace libprof {

// Shares a wait among the rows in which it began, by comparing what the two tracks did since they
// last met. Suppose that rank 0 waits 10 ms for rank 1. If rank 1 worked 7 ms longer than rank 0
// since they met, those 7 ms go to the locations in which it did. The other 3 ms it had spent
// waiting longer itself, so they go to where its own waits began.
class Blamer {
 public:
  struct Share {
    uint32_t row = 0;
    uint32_t location = 0;
    int64_t ns = 0;
  };

  struct Party {
    const RowIndex::Rank& rows;
    const History& history;
  };

  explicit Blamer(const RowIndex& index)
      : own_(index.location_count), others_(index.locations.size()) {}

  // The shares sum to `wait_ns`, and the largest come first. There are none if the latecomer has
  // no history. They are valid until the next call.
  std::span<const Share> Split(int64_t wait_ns, const Party& waiter, const Party& latecomer,
                               int64_t since_ns);

 private:
  // The latecomer's time less the waiter's, for one kind of key.
  class Excess {
   public:
    explicit Excess(size_t keys) : slots_(keys) {}

    void Add(uint32_t key, const History::Entry& entry, int64_t ns);
    void Subtract(uint32_t key, int64_t ns);
    // Of those that are above 0.
    int64_t Total() const;
    // Empties it.
    void Deal(int64_t ns, int64_t total_ns, std::vector<Share>& shares);

   private:
    struct Entry {
      uint32_t key = 0;
      Share share;
    };

    // The first takes what is subtracted from keys that were never added.
    std::vector<Entry> entries_{1};
    std::vector<uint32_t> slots_;  // By key: its index into entries_.
  };

  Excess own_;     // By location, so that ranks compare.
  Excess others_;  // By row.
  std::vector<Share> shares_;
};

}  // namespace libprof
