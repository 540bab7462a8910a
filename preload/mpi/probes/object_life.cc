#include "preload/mpi/probes/object_life.h"

#include "collector/guards.h"
#include "proto/hash.h"

namespace libprof::mpi {
namespace {

CommunicatorTable::Pointer Register(const Create& create, Communicator* parent, MpiThread& thread,
                                    const Call& call) {
  Session& session = thread.session();
  CommunicatorTable& table = session.communicators;
  const Abi& abi = thread.abi();
  const std::string_view origin = call.function->Name();
  const Handle handle = abi.HandleAt(create.created, 0);
  switch (create.kind) {
    case Create::Kind::kCopy:
      return table.AddCopy(*parent, handle, origin);
    case Create::Kind::kChild:
      return table.AddChild(*parent, handle, origin);
    case Create::Kind::kGroup:
      return table.AddByMembers(
          handle, HashWords({parent->info().key, static_cast<uint64_t>(create.tag)}), origin);
    case Create::Kind::kSpawn:
      if (handle == abi.comm_null) return nullptr;
      return session.AddLink(handle, HashWords({parent->info().key, parent->NextChild()}), origin);
    case Create::Kind::kWindow:
      return table.AddOver(*parent, Object::At(ObjectKind::kWindow, create.created, abi), origin,
                           "");
    case Create::Kind::kFile:
      return table.AddOver(*parent, Object::At(ObjectKind::kFile, create.created, abi), origin,
                           create.name);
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
    Communicator* from = parent != 0 ? &thread.Resolve(parent, call) : nullptr;
    const CommunicatorTable::Pointer made = Register(*this, from, thread, call);
    const bool collective = from != nullptr && kind != Kind::kGroup;
    thread.AddCall(call,
                   {.action = collective ? Action::kCollective : Action::kNone,
                    .flags = request != nullptr ? kPosts : uint8_t{0},
                    .communicator = from},
                   request);
    if (made) thread.AddOperation(call, {.action = Action::kCreate, .communicator = made.get()});
  });
}

void MakeType::Record(MpiThread& thread, const Call& call, int result) const noexcept {
  thread.Record(call, [&] {
    const ErrnoGuard errno_guard;
    thread.AddBareCall(call, result);
    if (result == 0) thread.AddHold(call, created);
  });
}

void SetName::Record(MpiThread& thread, const Call& call, int result) const noexcept {
  thread.Record(call, [&] {
    Communicator* named = result == 0 ? thread.Find(object, call) : nullptr;
    if (named == nullptr) return thread.AddPlainCall(call, result);
    const ErrnoGuard errno_guard;
    named->Rename(name);
    thread.AddCall(call, {.communicator = named});
    thread.Redefine(call, *named);
  });
}

void FreeObject::Prepare(MpiThread& thread) noexcept {
  if (handle_ == nullptr) return;
  thread.Guarded([&] {
    const ErrnoGuard errno_guard;
    key_ = Object::At(kind_, handle_, thread.abi()).Key(thread.abi());
    Session& session = thread.session();
    id_ = session.communicators.PrepareRemoval(key_,
                                               session.concurrent && session.file->threads() > 1);
  });
}

void FreeObject::Record(MpiThread& thread, const Call& call, int result) const noexcept {
  thread.Record(call, [&] {
    if (result != 0) return thread.AddPlainCall(call, result);
    const ErrnoGuard errno_guard;
    const CommunicatorTable::Pointer freed = thread.session().communicators.Remove(key_, id_);
    thread.AddCall(call, {.communicator = freed.get()});
  });
}

}  // namespace libprof::mpi
