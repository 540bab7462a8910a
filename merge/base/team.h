#pragma once

#include <cstdint>
#include <exception>
#include <string>
#include <vector>

namespace libprof {

// The processes that share a command's work. This one is a team of one. All members must make the
// same calls in the same order.
class Team {
 public:
  // Ends a member whose work is done, or is in vain since another has failed. Never an error.
  struct Dismissed : std::exception {};

  Team() = default;
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  virtual ~Team() = default;

  static Team& Alone() {
    static Team team;
    return team;
  }

  uint32_t member() const { return member_; }
  uint32_t size() const { return size_; }
  bool leads() const { return member_ == 0; }

  // Neighbours stay together, since they talk most.
  uint32_t OwnerOf(uint64_t item, uint64_t items) const {
    return static_cast<uint32_t>(item * size_ / items);
  }

  // One for each member. Returns what each had for this one.
  virtual std::vector<std::string> Exchange(std::vector<std::string> parcels) { return parcels; }
  // From the leader.
  virtual void Broadcast(std::string& /*bytes*/) {}
  // The leader goes on as a team of one, and the others throw Dismissed.
  virtual void Disband() {}

 protected:
  void Become(uint32_t member, uint32_t size) {
    member_ = member;
    size_ = size;
  }

 private:
  uint32_t member_ = 0;
  uint32_t size_ = 1;
};

}  // namespace libprof
