#pragma once

#include "merge/analyse/profile.h"
#include "merge/analyse/waits/history.h"

namespace libprof {

// Splits a wait among the profile's rows in which it began, by comparing what the waiter and the
// cause did since they last synchronised.
//
// Suppose that rank 0 waits 10 ms for rank 1. If rank 1 computed 7 ms longer than rank 0 since they
// synchronised, those 7 ms are charged to the locations in which rank 1 took longer. Rank 1 spent
// the other 3 ms waiting itself, so they are charged to wherever its own waits began. Within one
// section, less time in one location cancels more time in another.
class BlameSplitter {
 public:
  struct Share {
    uint32_t row = 0;
    uint32_t location = 0;
    int64_t ns = 0;
  };

  struct Participant {
    const RowIndex::Rank& rows;
    const History& history;
  };

  explicit BlameSplitter(const RowIndex& index)
      : sections_(index.sections),
        section_times_(sections_.size()),
        own_(sections_.size()),
        others_(index.locations.size()) {}

  // The shares sum to `wait_ns`, and the largest come first. There are none if the cause has no
  // history after `since_ns`. They are valid until the next call.
  std::span<const Share> Split(int64_t wait_ns, const Participant& waiter, const Participant& cause,
                               int64_t since_ns);

 private:
  struct SectionTime {
    int64_t more_ns = 0;
    int64_t less_ns = 0;
  };

  // The cause's time less the waiter's, for each location or for each row.
  class Excess {
   public:
    explicit Excess(size_t keys) : slots_(keys) {}

    void Add(uint32_t key, const History::Entry& entry, int64_t ns);
    // Cancels the surpluses within each section against its deficits. The keys must be locations.
    // `times` is scratch space by section, and is all 0 before and after.
    void Offset(const std::vector<uint32_t>& sections, std::vector<SectionTime>& times);
    // The sum of the excesses that are above 0.
    int64_t Total() const;
    // Divides `ns` among the keys in proportion to their excesses, whose sum is `total_ns`. It
    // appends the shares to `shares`, and forgets all keys.
    void Distribute(int64_t ns, int64_t total_ns, std::vector<Share>& shares);

   private:
    struct Entry {
      uint32_t key = 0;
      Share share;
    };

    std::vector<Entry> entries_{1};  // The first is not used.
    std::vector<uint32_t> slots_;    // By key: its index into entries_.
  };

  const std::vector<uint32_t>& sections_;
  std::vector<SectionTime> section_times_;
  Excess own_;     // By location, so that ranks compare.
  Excess others_;  // By row.
  std::vector<Share> shares_;
};

}  // namespace libprof
