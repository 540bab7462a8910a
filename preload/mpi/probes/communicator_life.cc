#include "preload/mpi/probes/communicator_life.h"

#include "collector/guards.h"
#include "proto/hash.h"

namespace libprof::mpi {
namespace {

CommunicatorTable::Pointer Register(const Create& create, Communicator& parent, MpiThread& thread,
                                    std::string_view origin) {
  CommunicatorTable& table = thread.session().communicators;
  const Handle handle = thread.abi().HandleAt(create.created, 0);
  switch (create.kind) {
    case Create::Kind::kCopy:
      return table.AddCopy(parent, handle, origin);
    case Create::Kind::kChild:
      return table.AddChild(parent, handle, origin);
    case Create::Kind::kGroup:
      return table.AddByMembers(
          handle, HashWords({parent.info().key, static_cast<uint64_t>(create.tag)}), origin);
    case Create::Kind::kJoin:
      break;
  }
  return table.AddByMembers(handle, 0, origin);
}

}  // namespace

void Create::Record(MpiThread& thread, const Call& call, int result) const noexcept {
  thread.Record(call, [&] {
    if (result != 0) return thread.AddPlainCall(call, result);
    const ErrnoGuard errno_guard;
    Communicator& from = thread.Resolve(parent, call);
    const CommunicatorTable::Pointer made = Register(*this, from, thread, call.function->Name());
    thread.AddCall(call,
                   {.action = kind == Kind::kGroup ? Action::kNone : Action::kCollective,
                    .flags = request != nullptr ? kPosts : uint8_t{0},
                    .communicator = &from},
                   nullptr, request);
    if (made) thread.AddStep(call, {.action = Action::kCreate, .communicator = made.get()});
  });
}

void FreeCommunicator::Prepare(MpiThread& thread) noexcept {
  if (comm_ == nullptr) return;
  thread.Guarded([&] {
    const ErrnoGuard errno_guard;
    handle_ = thread.abi().HandleAt(comm_, 0);
    Session& session = thread.session();
    id_ = session.communicators.PrepareRemoval(handle_,
                                               session.concurrent && session.file->threads() > 1);
  });
}

void FreeCommunicator::Record(MpiThread& thread, const Call& call, int result) const noexcept {
  thread.Record(call, [&] {
    if (result != 0) return thread.AddPlainCall(call, result);
    const ErrnoGuard errno_guard;
    const CommunicatorTable::Pointer freed = thread.session().communicators.Remove(handle_, id_);
    thread.AddCall(call, {.communicator = freed.get()});
  });
}

}  // namespace libprof::mpi
