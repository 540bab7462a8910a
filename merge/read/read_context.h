#pragma once

#include <functional>

#include "merge/read/catalog.h"
#include "merge/read/run.h"

namespace libprof {

// What the readers of a run share.
class ReadContext {
 public:
  ReadContext() = default;
  // `on_progress` gets the fraction done of reading that many bytes of frames.
  ReadContext(uint64_t total_bytes, std::function<void(double)> on_progress)
      : on_progress_(std::move(on_progress)), total_bytes_(static_cast<double>(total_bytes)) {}

  void NoteRead(uint64_t bytes) {
    read_bytes_ += static_cast<double>(bytes);
    if (on_progress_) on_progress_(read_bytes_ / total_bytes_);
  }

  Catalog catalog;
  // Of frames that passed their checksum and still would not decode.
  std::vector<std::string> warnings;
  uint64_t lost_events = 0;

 private:
  std::function<void(double)> on_progress_;
  double total_bytes_ = 0;
  double read_bytes_ = 0;
};

}  // namespace libprof
