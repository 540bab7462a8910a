#pragma once

#include <map>
#include <unordered_map>

#include "merge/read/activity_reader.h"
#include "merge/symbols/source_names.h"

namespace libprof {

// Follows what one process holds in GPU memory, managed memory included. Memory follows the number
// of live allocations.
class Allocations {
 public:
  struct Block {
    uint64_t bytes = 0;
    uint32_t device = 0;
    uint32_t stack = 0;  // The Catalog's. 0 if it is not known.
    int64_t at_ns = 0;
  };
  struct Held {
    uint64_t count = 0;
    uint64_t bytes = 0;
  };

  // Returns the block that `activity` allocated or released, if it did. One that was allocated
  // outside the trace is never seen to be released.
  std::optional<Block> Add(const RunActivity& activity);

  uint64_t bytes() const { return bytes_; }
  const std::map<uint32_t, Held>& by_stack() const { return by_stack_; }

 private:
  void NoteCall(const RunActivity& call);
  void Hold(const Block& block);
  void Drop(const Block& block);

  std::unordered_map<uint64_t, Block> live_;  // By address.
  // By address, the stacks of calls whose allocation has yet to come.
  std::unordered_map<uint64_t, uint32_t> awaited_;
  std::map<uint32_t, Held> by_stack_;
  uint64_t bytes_ = 0;
};

// The program's innermost few frames of an allocation's stack. None if that is not known.
std::vector<Source> FramesOfAllocation(uint32_t stack, SourceNames& names);

}  // namespace libprof
