// Records torch.distributed's operations as calls, like MPI's: one that posts the operation, and on
// Gloo one that waits for it. Nothing here knows PyTorch's types.
//
// Threads: any may call. All recording is under one lock, since an operation takes PyTorch tens of
// microseconds. The functions are not inlined, as unwinding.h demands.
#pragma once

#include <string_view>
#include <vector>

#include "collector/call.h"

namespace libprof::torch {

// One backend of a process group.
struct GroupDescription {
  std::string_view backend;
  std::string_view name;  // Unique in its world.
  std::string_view description;
  uint32_t rank = 0;
  uint32_t size = 0;
  bool is_default = false;
  std::vector<int32_t> members;  // Their ranks in the default group. Empty if not known.
};

// The default group has been made, or destroyed.
void StartWorld(uint32_t rank, uint32_t size) noexcept;
void EndWorld() noexcept;
void AddGroup(const void* backend, const GroupDescription& description) noexcept;

// False if the calling thread's last wait has failed, and the program is giving up.
bool EndCommunication(int exit_status) noexcept;

// On a GPU, autograd's own threads run the backward pass while the script's waits for them. What
// they communicate meanwhile is recorded as that thread's, so that a rank has one course of calls.
// If BeginBackward returns true, EndBackward must follow.
[[gnu::noinline]] bool BeginBackward() noexcept;
[[gnu::noinline]] void EndBackward() noexcept;

struct Request {
  std::string_view operation;  // Static.
  Action action = Action::kCollective;
  int32_t peer = kNoPeer;  // A rank in the group: the root, or the other end.
  int32_t tag = kNoTag;
  uint64_t bytes = kNoBytes;  // What a rank gives and gets if it is not the root.
  uint64_t received_bytes = kNoBytes;
  uint64_t root_bytes = kNoBytes;
  uint64_t root_received_bytes = kNoBytes;
  const char* datatype = "";  // Static.
};

struct Group;

// The call that starts an operation. Operations that a backend builds it from are not recorded.
class Posting {
 public:
  // False if the call is only to be forwarded.
  [[gnu::noinline]] bool Begin(const void* backend, const Request& request) noexcept;
  [[gnu::noinline]] void End() noexcept;
  [[gnu::noinline]] void Fail() noexcept;

  const void* work = nullptr;  // What it has returned, if the operation goes on.
  bool blocks = false;         // It returns none, and waits by itself.
  bool is_open = false;        // After End: a wait for `work` would be recorded.

 private:
  Call call_{};
  Group* group_ = nullptr;
  Request request_;
};

// A call that waits for one operation, or for all that DistributedDataParallel has started.
class Waiting {
 public:
  [[gnu::noinline]] bool BeginFor(const void* work) noexcept { return Begin(work, nullptr); }
  [[gnu::noinline]] bool BeginForReducer(const void* reducer) noexcept {
    return Begin(nullptr, reducer);
  }
  [[gnu::noinline]] void End() noexcept;
  [[gnu::noinline]] void Fail() noexcept;

  // The reducer of the calling thread has got a result, and goes on to use it.
  [[gnu::noinline]] static void NoteResult() noexcept;

  int32_t source = kAnyPeer;  // In the group, once a receive has ended.

 private:
  bool Begin(const void* work, const void* reducer) noexcept;

  Call call_{};
};

// The operations that the calling thread starts meanwhile are that reducer's.
struct Reducing {
  [[gnu::noinline]] explicit Reducing(const void* reducer) noexcept;
  [[gnu::noinline]] static void End() noexcept;
  static void Fail() noexcept { End(); }
};

// The object is gone. If nobody has waited for it, its end was not seen.
[[gnu::noinline]] void ForgetWork(const void* work) noexcept;

}  // namespace libprof::torch
