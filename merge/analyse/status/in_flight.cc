#include "merge/analyse/status/in_flight.h"

namespace libprof {
namespace {

template <typename Map>
const typename Map::mapped_type* Lookup(const Map& map, const typename Map::key_type& key) {
  const auto found = map.find(key);
  return found != map.end() ? &found->second : nullptr;
}

// Calls `visit` with each send and receive that the thread waits for, and whether the call itself
// makes it: those are in no MpiState.
template <typename Visit>
void ForMessages(ThreadStatus& thread, Visit visit) {
  const auto take = [&](OpenOperation& operation, bool own) {
    if (operation.shape.action == Action::kSend || operation.IsReceive()) visit(operation, own);
  };
  if (thread.place == ThreadStatus::Place::kOutside) return;
  if (thread.pending.empty()) take(thread.call, true);
  for (OpenOperation& operation : thread.pending) {
    take(operation, thread.role == Role::kSendReceive || operation.shape.action == Action::kProbe);
  }
}

// Channels, by every pattern that fits them.
class ChannelIndex {
 public:
  void Add(const Channel& channel) {
    ForPatterns(channel, [&](const Channel& pattern) { fitting_[pattern].insert(channel); });
  }
  void Remove(const Channel& channel) {
    ForPatterns(channel, [&](const Channel& pattern) { fitting_[pattern].erase(channel); });
  }

  const std::set<Channel>& Fitting(const Channel& pattern) const {
    static const std::set<Channel> none;
    const std::set<Channel>* found = Lookup(fitting_, pattern);
    return found != nullptr ? *found : none;
  }

  static Channel OnAnyCommunicator(Channel pattern) {
    pattern.communicator = ~uint32_t{0};
    return pattern;
  }

 private:
  template <typename Visit>
  static void ForPatterns(const Channel& channel, Visit visit) {
    for (int which = 0; which < Channel::kPatterns; ++which) {
      visit(channel.Pattern(which));
      visit(OnAnyCommunicator(channel.Pattern(which)));
    }
  }

  std::map<Channel, std::set<Channel>> fitting_;
};

class InFlight {
 public:
  InFlight(const Run& run, const std::vector<MpiState>& mpi_states, Status& status)
      : run_(run), mpi_states_(mpi_states), status_(status), inboxes_(run.ranks.size()) {}

  void Match() {
    for (uint32_t at = 0; at < mpi_states_.size(); ++at) Send(at);
    for (const Inbox& inbox : inboxes_) {
      for (const auto& [channel, queue] : inbox) {
        if (queue.left > 0) on_the_way_.Add(channel);
      }
    }
    for (uint32_t at = 0; at < mpi_states_.size(); ++at) Receive(at);
    for (uint32_t at = 0; at < mpi_states_.size(); ++at) Conclude(at);
  }

 private:
  struct Queue {
    int64_t left = 0;      // Below 0 if the receiver is seen as of a later time than the sender.
    uint32_t blocked = 0;  // Of those, the sends that have not returned.
    OpenOperation newest;
  };
  using Inbox = std::map<Channel, Queue>;

  // Where a gap hides a count, only a message that is newer than all the receiver did is taken to
  // be on its way.
  static int64_t Unreceived(const MpiState& sender, const MpiState& receiver,
                            const Channel& channel) {
    const MpiState::Count* sent = Lookup(sender.sent, channel);
    const MpiState::Count* received = Lookup(receiver.received, channel);
    const bool counted = sent == nullptr || sent->numbered || sender.IsExact(sent);
    if (receiver.IsExact(received) && counted) {
      const auto balance = static_cast<int32_t>((sent != nullptr ? sent->next : 0) -
                                                (received != nullptr ? received->next : 0));
      return sender.IsExact(sent) ? balance : std::max(balance, 0);
    }
    const int64_t quiet_ns = std::max(
        receiver.whole_since_ns, received != nullptr ? received->last.begin_ns : MpiState::kAlways);
    return sent != nullptr && sent->last.begin_ns > quiet_ns ? 1 : 0;
  }

  void Send(uint32_t at) {
    const MpiState& sender = mpi_states_[at];
    for (const auto& [id, request] : sender.requests) {
      if (request.shape.action != Action::kSend) continue;
      open_sends_.Add(ChannelOf(status_.ranks[at].rank, request.shape));
    }
    const auto seen = std::ranges::count_if(
        sender.requests, [](const auto& open) { return !open.second.IsReceive(); });
    if (run_.ranks[at].progress_sources.open_sends > seen)
      hidden_senders_.insert(static_cast<int32_t>(status_.ranks[at].rank));
    for (const auto& [channel, count] : sender.sent) {
      const std::optional<uint32_t> to = run_.Find(channel.to);
      if (!to) continue;
      const int64_t left = Unreceived(sender, mpi_states_[*to], channel);
      if (left > 0) inboxes_[*to][channel] = {.left = left, .newest = count.last};
    }
    for (ThreadStatus& thread : status_.ranks[at].threads) {
      ForMessages(thread, [&](const OpenOperation& send, bool own) {
        const Channel channel = ChannelOf(status_.ranks[at].rank, send.shape);
        const std::optional<uint32_t> to = run_.Find(channel.to);
        if (!own || send.IsReceive() || !to) return;
        Queue& queue =
            inboxes_[*to]
                .try_emplace(channel, Queue{Unreceived(sender, mpi_states_[*to], channel)})
                .first->second;
        queue = {queue.left + 1, queue.blocked + 1, send};
      });
    }
  }

  // Unless it `may_choose`, nothing if it could take from several channels.
  std::optional<bool> Take(uint32_t at, const Shape& receive, bool may_choose) {
    const std::set<Channel>& fitting =
        on_the_way_.Fitting(ChannelOf(status_.ranks[at].rank, receive));
    if (fitting.empty()) return false;
    if (receive.action == Action::kProbe) return true;
    if (!may_choose && fitting.size() > 1) return std::nullopt;
    const Channel channel = *fitting.begin();
    if (--inboxes_[at][channel].left == 0) on_the_way_.Remove(channel);
    return true;
  }

  // In the order of posting. Which of several messages a wildcard got is not known, so it takes
  // what the others leave.
  void Receive(uint32_t at) {
    std::vector<std::pair<const Shape*, bool*>> receives;
    std::map<uint64_t, bool> served;
    std::vector<const OpenOperation*> posted;
    for (const auto& [id, request] : mpi_states_[at].requests) {
      if (request.IsReceive()) posted.push_back(&request);
    }
    // Ids rise only within a thread.
    std::ranges::stable_sort(posted, {}, &OpenOperation::begin_ns);
    receives.reserve(posted.size());
    for (const OpenOperation* request : posted)
      receives.emplace_back(&request->shape, &served[request->request]);
    std::vector<ThreadStatus>& threads = status_.ranks[at].threads;
    for (ThreadStatus& thread : threads) {
      ForMessages(thread, [&](OpenOperation& receive, bool own) {
        if (own && receive.IsReceive()) receives.emplace_back(&receive.shape, &receive.has_partner);
      });
    }
    std::vector<std::pair<const Shape*, bool*>> deferred;
    for (const auto& receive : receives) {
      const std::optional<bool> taken = Take(at, *receive.first, false);
      *receive.second = taken.value_or(true);
      if (!taken) deferred.push_back(receive);
    }
    // The fussiest first.
    std::ranges::stable_sort(deferred, {}, [](const auto& receive) {
      return std::pair(receive.first->peer == kAnyPeer, receive.first->tag == kAnyTag);
    });
    for (const auto& [shape, has_partner] : deferred)
      *has_partner = Take(at, *shape, true).value_or(true);
    for (ThreadStatus& thread : threads) {
      ForMessages(thread, [&](OpenOperation& receive, bool own) {
        if (!own && receive.IsReceive()) receive.has_partner = served[receive.request];
      });
    }
  }

  // Receives take a channel's oldest messages, so the newest `left` have none.
  bool HasReceive(uint32_t at, const OpenOperation& send, bool own) const {
    const Channel channel = ChannelOf(status_.ranks[at].rank, send.shape);
    const std::optional<uint32_t> to = run_.Find(channel.to);
    if (!to) return false;
    const Queue* queue = Lookup(inboxes_[*to], channel);
    const MpiState::Count* sent = Lookup(mpi_states_[at].sent, channel);
    if (queue == nullptr) return true;
    const int64_t from_end = !own && send.number && sent != nullptr
                                 ? int64_t{sent->next - *send.number} + queue->blocked
                                 : 1;
    return from_end > queue->left;
  }

  bool IsCounted(uint32_t at, const Shape& receive) const {
    const Channel channel = ChannelOf(status_.ranks[at].rank, receive);
    const std::optional<uint32_t> from = run_.Find(channel.from);
    if (channel.IsWildcard() || !from) return !has_gaps_;
    return mpi_states_[at].IsExact(Lookup(mpi_states_[at].received, channel)) &&
           mpi_states_[*from].IsExact(Lookup(mpi_states_[*from].sent, channel));
  }

  // Whether it was received before is in the gap.
  bool HasOpenSend(uint32_t at, const Shape& receive) const {
    const Channel pattern = ChannelOf(status_.ranks[at].rank, receive);
    if (pattern.from == kAnyPeer ? !hidden_senders_.empty()
                                 : hidden_senders_.contains(pattern.from))
      return true;
    return !open_sends_.Fitting(pattern).empty();
  }

  // The newest message that it would take but for its tag, or but for its communicator.
  void FindNearMiss(uint32_t at, const OpenOperation& receive) {
    const Channel wanted = ChannelOf(status_.ranks[at].rank, receive.shape);
    std::set<Channel> near =
        on_the_way_.Fitting({wanted.communicator, wanted.from, wanted.to, kAnyTag});
    const std::set<Channel>& elsewhere =
        on_the_way_.Fitting(ChannelIndex::OnAnyCommunicator(wanted));
    near.insert(elsewhere.begin(), elsewhere.end());
    const Inbox::value_type* best = nullptr;
    for (const Channel& channel : near) {
      const auto& entry = *inboxes_[at].find(channel);
      if (best == nullptr || entry.second.newest.begin_ns > best->second.newest.begin_ns)
        best = &entry;
    }
    if (best == nullptr) return;
    status_.findings.push_back({Diagnosis::Kind::kNearMiss,
                                {static_cast<uint32_t>(best->first.from)},
                                {status_.ranks[at].rank},
                                receive,
                                best->second.newest});
  }

  void Conclude(uint32_t at) {
    const size_t findings = status_.findings.size();
    for (ThreadStatus& thread : status_.ranks[at].threads) {
      ForMessages(thread, [&](OpenOperation& operation, bool own) {
        const Shape& shape = operation.shape;
        if (!operation.IsReceive()) operation.has_partner = HasReceive(at, operation, own);
        if (operation.IsReceive() && !IsCounted(at, shape)) {
          operation.uncertainty =
              HasOpenSend(at, shape) ? Uncertainty::kOpenSend : Uncertainty::kGap;
        }
        if (shape.peer == kNullPeer) operation.has_partner = true;
        if (operation.IsReceive() && !operation.has_partner && thread.Waits() &&
            shape.communicator != 0 && thread.for_ns >= kLongWaitNs &&
            status_.findings.size() == findings) {
          FindNearMiss(at, operation);
        }
      });
    }
  }

  const Run& run_;
  const std::vector<MpiState>& mpi_states_;
  Status& status_;
  const bool has_gaps_ = std::ranges::any_of(run_.ranks, &RankTrace::has_gaps);
  std::vector<Inbox> inboxes_;  // As Run::ranks.
  ChannelIndex on_the_way_;     // Those with a message left.
  ChannelIndex open_sends_;
  std::set<int32_t> hidden_senders_;  // Ranks with an open send that was posted in a gap.
};

}  // namespace

void MatchInFlight(const Run& run, const std::vector<MpiState>& mpi_states, Status& status) {
  InFlight(run, mpi_states, status).Match();
}

}  // namespace libprof
