#include "merge/analyse/waits/message_waits.h"

namespace libprof {

void MessageWaits::Share(Courier& courier) {
  courier_ = &courier;
  route_ = courier.AddRoute<Completion>(
      [this](const Completion& own) { AddHalf(own.rank, own.request, own.half, true); });
}

void MessageWaits::OnStep(uint32_t rank, const RunEvent& event, const Step& step) {
  const Shape& shape = step.shape;
  if (shape.peer < 0 || step.outcome == Outcome::kCancelled) return;
  if (shape.action == Action::kSend) {
    if (step.stage != Step::Stage::kCompleted) return;
    const bool waits = step.outcome == Outcome::kDone &&
                       roles_.At(shape.site) != Role::kBufferedSend &&
                       !IsPoll(roles_.At(SpanOf(event).site));
    const Half half{lanes_.OfThread(rank, event.thread), waits ? SpanOf(event) : CallSpan{}};
    const std::optional<uint32_t> peer = courier_ != nullptr ? run_.Find(shape.peer) : std::nullopt;
    if (peer && !courier_->Owns(*peer))
      return route_(courier_->OwnerOf(*peer), {rank, step.request, half});
    AddHalf(rank, step.request, half, true);
  } else if (step.stage != Step::Stage::kCompleted && roles_.At(shape.site) == Role::kProbe) {
    const Channel channel{shape.communicator, shape.peer,
                          static_cast<int32_t>(run_.ranks[rank].process.rank), shape.tag};
    probes_[{channel, event.begin_ns}] = {lanes_.OfThread(rank, event.thread), SpanOf(event)};
  }
}

void MessageWaits::OnMessage(const MessageEnd& send, const MessageEnd& receive) {
  const Half sender{lanes_.OfThread(send.place.rank, send.place.thread), send.call};
  const auto add_late_sender = [&](const Half& own) {
    if (own.call.site == 0 || IsPoll(roles_.At(own.call.site))) return;
    waits_.Add({own.call.begin_ns, std::min(send.time_ns.value_or(0), own.call.end_ns), own.lane,
                sender.lane, 0, WaitKind::kLateSender});
  };
  if (const std::optional<Half> probe = TakeProbe(receive)) add_late_sender(*probe);
  add_late_sender({lanes_.OfThread(receive.place.rank, receive.place.thread), receive.call});

  Half receiver;
  if (receive.posted_ns) {
    receiver = {lanes_.OfThread(receive.place.rank, receive.posted_thread),
                {send.call.site, *receive.posted_ns}};
  }
  if (send.request != 0) {
    AddHalf(send.place.rank, send.request, receiver, false);
  } else if (roles_.At(send.call.site) != Role::kBufferedSend) {
    AddLateReceiver(sender, receiver);
  }
}

void MessageWaits::OnUnmatched(Side side, const MessageEnd& end) {
  if (side == Side::kReceive) {
    TakeProbe(end);
  } else if (end.request != 0 && end.channel.to >= 0) {
    AddHalf(end.place.rank, end.request, {}, false);
  }
}

void MessageWaits::AddLateReceiver(const Half& sender, const Half& receiver) {
  if (sender.call.site == 0 || receiver.call.site == 0 ||
      receiver.call.begin_ns >= sender.call.end_ns) {
    return;
  }
  waits_.Add({sender.call.begin_ns, receiver.call.begin_ns, sender.lane, receiver.lane, 0,
              WaitKind::kLateReceiver});
}

void MessageWaits::AddHalf(uint32_t rank, uint64_t request, const Half& half, bool is_sender) {
  const auto [other, added] = sends_[rank].try_emplace(request, half);
  if (added) return;
  AddLateReceiver(is_sender ? half : other->second, is_sender ? other->second : half);
  sends_[rank].erase(other);
}

// Of several that found the message, only the first can have waited.
std::optional<MessageWaits::Half> MessageWaits::TakeProbe(const MessageEnd& receive) {
  if (probes_.empty()) return std::nullopt;
  const auto first = probes_.lower_bound({receive.channel, kLongAgoNs});
  const auto last = probes_.upper_bound({receive.channel, receive.posted_ns.value_or(kLongAgoNs)});
  if (first == last) return std::nullopt;
  const Half probe = first->second;
  probes_.erase(first, last);
  return probe;
}

}  // namespace libprof
