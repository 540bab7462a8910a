// What the plugin and the NVTX fallback share.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "preload/thread_recorder.h"

namespace libprof::nccl {

NcclFunction FunctionNamed(std::string_view name);

// This process's part in a communicator. Any thread may call.
class Communicator {
 public:
  // `members` is 0 and `member` negative where they are not known.
  Communicator(uint64_t hash, int members, int member, bool has_plugin)
      : hash_(hash), members_(members), member_(member), has_plugin_(has_plugin) {}

  bool has_plugin() const { return has_plugin_; }
  bool is_described() const { return members_ > 0; }

  // Counts from 0 for each function and, for sends and receives, each peer. What graphs capture is
  // counted from kFirstCaptured.
  uint64_t NextSequence(NcclFunction function, int peer, bool captured = false);

  struct Operation {
    NcclFunction function;
    uint64_t bytes;
    int peer;  // Ignored for a function that has none.
    std::optional<uint64_t> sequence;
    uint64_t launch = 0;   // Equal on those of one kernel, and on its kNcclLaunch.
    uint32_t capture = 0;  // Into a graph: see kUnknownCapture.
    std::string_view datatype;
    std::string_view method;
  };
  void Record(ThreadRecorder& thread, const Operation& operation) const;

 private:
  const uint64_t hash_;
  const int members_;
  const int member_;
  const bool has_plugin_;
  std::mutex mutex_;
  std::map<std::tuple<NcclFunction, int, bool>, uint64_t> sequences_;
};

// The latest communicator of each hash. One that is not known is added, with unknown members.
std::shared_ptr<Communicator> FindCommunicator(uint64_t hash);
void KeepCommunicator(uint64_t hash, std::shared_ptr<Communicator> communicator);

// Numbers the groups of operations in the process, from 1.
uint64_t NextGroup() noexcept;

// The id that a group's operations on one communicator share with the launch of their kernel.
inline uint64_t LaunchId(uint64_t group, uint64_t communicator, uint64_t kernel) {
  return group << kNcclGroupShift | communicator % 1024 << 10 | kernel % 1024;
}

// Says that the thread's CUDA calls since `since_ticks` launched `kernels` kernels, of which number
// `kernel` runs the operations with that id. With no `kernels`, it is the last that was launched.
void RecordLaunch(ThreadRecorder& thread, uint64_t id, uint64_t since_ticks, uint32_t kernel,
                  uint32_t kernels);

}  // namespace libprof::nccl
