#include "preload/mpi/probes/persistent.h"

#include "collector/guards.h"
#include "proto/hash.h"

namespace libprof::mpi {

void PlanMessage::Record(MpiThread& thread, const Call& call, int result) const noexcept {
  thread.Record(call, [&] {
    if (result != 0) return thread.AddPlainCall(call, result);
    const ErrnoGuard errno_guard;
    Operation planned = AsGiven(thread, call, action, kPosts, *this);
    Communicator& given = *planned.communicator;
    std::shared_ptr<Communicator> channel = given.shared_from_this();
    given.KeepPeer(static_cast<int>(peer));
    if (partitioned) {
      // The nth such send is matched once, to the nth such receive, apart from all other messages.
      const auto own = static_cast<uint64_t>(given.rank());
      const auto other = static_cast<uint64_t>(peer);
      const bool sends = action == Action::kSend;
      const uint64_t pair =
          HashWords({sends ? own : other, sends ? other : own, static_cast<uint64_t>(tag)});
      const uint64_t nth = thread.session().communicators.CountCreation(
          HashWords({given.info().key, pair, static_cast<uint64_t>(action)}));
      channel = thread.session().communicators.Derive(given, HashWords({pair, nth}), "partitioned");
      planned.flags |= kAsPosted;
    }
    planned.communicator = channel.get();
    thread.session().persistent.Add(thread.abi().HandleAt(request, 0),
                                    {planned, std::move(channel)});
    thread.AddCall(call,
                   {.communicator = &given, .peer = peer, .tag = tag, .bytes = planned.bytes});
    thread.AddHold(call, request);
  });
}

}  // namespace libprof::mpi
