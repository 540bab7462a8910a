// Probes for the receives of messages that MPI_Mprobe has matched. The probe was recorded as the
// posting, since that is where the message took its place in the order.
#pragma once

#include "preload/mpi/probes/completion.h"
#include "preload/mpi/probes/point_to_point.h"

namespace libprof::mpi {

class ReceiveMatched : public OnRequest {
 public:
  ReceiveMatched(const void* message, void*& status) : OnRequest(message), status_(status) {}

  using Room = StatusStorage;
  void Prepare(MpiThread& thread, Room& room) noexcept {
    OnRequest::Prepare(thread);
    status_.Prepare(thread.abi(), room);
  }
  void Record(MpiThread& thread, const Call& call, int result) const noexcept;

 private:
  StatusArgument status_;
};

class PostMatched : public OnRequest {
 public:
  PostMatched(const void* message, const void* request) : OnRequest(message), posted_(request) {}

  void Record(MpiThread& thread, const Call& call, int result) const noexcept;

 private:
  const void* posted_;
};

}  // namespace libprof::mpi
