#pragma once

#include <cstdint>
#include <exception>
#include <optional>
#include <string>
#include <vector>

namespace libprof {

// The processes that share a command. This class is the one process by itself. All must make the
// same calls in the same order.
class Processes {
 public:
  // Ends a process whose work is done, or is in vain since another has failed. Never an error.
  struct WorkerExit : std::exception {};

  Processes() = default;
  Processes(const Processes&) = delete;
  Processes& operator=(const Processes&) = delete;
  virtual ~Processes() = default;

  static Processes& Alone() {
    static Processes alone;
    return alone;
  }

  // The first is the leader.
  uint32_t index() const { return index_; }
  uint32_t size() const { return size_; }

  // Sends a buffer to each process, and replaces them with what each had for this one. False if no
  // process sent anything.
  virtual bool Exchange(std::vector<std::string>& buffers) { return !buffers[0].empty(); }
  virtual void Broadcast(std::string& /*bytes*/, uint32_t /*from*/) {}
  // The leader goes on alone, and the others throw WorkerExit.
  virtual void ReleaseWorkers() {}

 protected:
  void Become(uint32_t index, uint32_t size) {
    index_ = index;
    size_ = size;
  }

 private:
  uint32_t index_ = 0;
  uint32_t size_ = 1;
};

}  // namespace libprof
