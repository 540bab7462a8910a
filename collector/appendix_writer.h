#pragma once

#include <memory>

#include "collector/owned_file.h"
#include "proto/messages.h"

namespace libprof {

// Any may be null.
struct ReadingFiles {
  std::unique_ptr<OwnedFile> usage;
  std::unique_ptr<OwnedFile> gpus;
  std::unique_ptr<OwnedFile> pools;
};

// Moves a finished process's other files to the end of its trace, since quotas count files. They go
// one at a time, so that the disk holds only one of them twice.
//
// Invariant: a file is removed only after its copy, and an Appendix frame after that, are written.
// A reader takes once what it finds in both.
// Threads: one at a time. A failure throws std::system_error or std::bad_alloc, and leaves the
// trace as it was before that step.
class AppendixWriter {
 public:
  AppendixWriter(OwnedFile& trace, bool on_network) : trace_(trace), on_network_(on_network) {}

  // Oldest first. `start_bytes` covers the file's header and its Segment frame.
  void MoveSegment(uint32_t number, OwnedFile& file, uint64_t start_bytes);
  // After the segments.
  void MoveReadings(const ReadingFiles& files);

 private:
  template <typename Write>
  void AppendWhole(Write write);
  void AppendLayout();
  template <typename Reading>
  void AppendReadings(OwnedFile& file, uint64_t& part_bytes);

  OwnedFile& trace_;
  const bool on_network_;
  AppendixLayout layout_;
};

}  // namespace libprof
