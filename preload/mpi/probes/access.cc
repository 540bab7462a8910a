#include "preload/mpi/probes/access.h"

namespace libprof::mpi {

void Access::Record(MpiThread& thread, const Call& call, int result,
                    const void* status) const noexcept {
  thread.Record(call, [&] {
    Communicator* known = result == 0 ? thread.Find(object, call) : nullptr;
    if (known == nullptr) return thread.AddPlainCall(call, result);
    Operation operation{.action = action,
                        .flags = request != nullptr ? kPosts : uint8_t{0},
                        .communicator = known,
                        .peer = target};
    if (count >= 0) {
      Sizer sizer = thread.SizerFor(call);
      operation.bytes =
          sizer.Checked(sizer.Bytes(target == thread.abi().proc_null ? 0 : count, type));
    }
    if (status != nullptr && operation.bytes != 0) {
      operation.bytes = std::min(operation.bytes, thread.abi().ReadStatus(status).bytes);
    }
    thread.AddCall(call, operation, request);
  });
}

}  // namespace libprof::mpi
