#pragma once

#include <unordered_map>

#include "preload/cuda/buffer_queue.h"
#include "preload/cuda/record_translator.h"

namespace libprof::cuda {

// Passes the records in CUPTI's buffers to the translator, each once.
//
// CUPTI keeps a buffer until all the work in it has ended. That takes long if the host runs ahead
// of its GPU, or if a kernel hangs. A forced flush would lose the times of the work that is
// running. So an overdue buffer is copied while CUPTI still has it, and the copy is read. CUPTI's
// documentation does not promise that the records are in place by then, so nothing in the buffer is
// trusted. The kernel makes the copy, a record counts only if two copies agree, and the record is
// compared again when CUPTI returns the buffer.
// Threads: one at a time.
class BufferReader {
 public:
  BufferReader(const Cupti& cupti, BufferQueue& queue, CuptiClock& clock,
               RecordTranslator& translator, GpuStatus& status)
      : cupti_(cupti), queue_(queue), clock_(clock), translator_(translator), status_(status) {}

  // Reads the buffers that have come.
  void Drain();
  // The same after a forced flush, where work with no times is unfinished.
  void DrainForced();
  // Reads what is complete in those that are overdue, and notes the rest as unfinished.
  void ReadOverdue();

 private:
  using Loan = BufferQueue::Loan;
  using TimesByOffset = std::unordered_map<size_t, abi::Times>;

  template <typename Visit>
  void Read(const Loan& loan, Visit visit);
  void ReadEarly(const Loan& loan, std::vector<std::vector<uint64_t>>& copies,
                 std::vector<std::pair<const abi::Kind*, uint64_t>>& untimed);
  const char* CopyOfName(const char* name);

  const Cupti& cupti_;
  BufferQueue& queue_;
  CuptiClock& clock_;
  RecordTranslator& translator_;
  GpuStatus& status_;
  std::map<const uint8_t*, TimesByOffset> read_early_;  // By buffer.
  std::unordered_map<const char*, std::string> names_;  // Of one round.
  bool reads_early_ = true;
};

}  // namespace libprof::cuda
