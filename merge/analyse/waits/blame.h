#pragma once

#include "merge/analyse/profile.h"
#include "merge/analyse/waits/history.h"

namespace libprof {

// Shares a wait among the rows in which it began, by comparing what the two lanes did since they
// last met. As much as the latecomer worked longer is its own, in the places where it did. The rest
// it had spent waiting longer itself, and that goes to where its own waits began.
class Blamer {
 public:
  struct Share {
    uint32_t row = 0;
    int64_t ns = 0;
  };
  struct Party {
    uint32_t rank;
    const History& history;
  };

  explicit Blamer(const Profile& profile) : profile_(profile) {}

  // The shares sum to `wait_ns`, and the largest come first. There are none if the latecomer has
  // no history. They are valid until the next call.
  const std::vector<Share>& Split(int64_t wait_ns, const Party& waiter, const Party& latecomer,
                                  int64_t since_ns);

 private:
  // The latecomer's time less the waiter's, for one kind of key.
  class Excess {
   public:
    void Add(uint32_t key, uint32_t row, int64_t ns);
    void Subtract(uint32_t key, int64_t ns);
    // Of those that are above 0.
    int64_t Total() const;
    // Empties it.
    void Deal(int64_t ns, std::vector<Share>& shares);

   private:
    struct Entry {
      uint32_t key;
      Share share;
    };

    std::vector<Entry> entries_;
    std::vector<uint32_t> places_;  // By key: one more than its index into entries_, or 0.
  };

  const Profile& profile_;
  Excess own_;     // By place, so that ranks compare.
  Excess others_;  // By row.
  std::vector<Share> shares_;
};

}  // namespace libprof
