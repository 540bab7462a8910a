#include "merge/read/thread_reader.h"

#include <fmt/format.h>

#include <utility>

#include "merge/base/error.h"
#include "merge/read/messages.h"
#include "merge/read/stack_reader.h"

namespace libprof {

ThreadReader::ThreadReader(const RankTrace& rank, const ThreadTrace& thread, ReadContext& context,
                           EventDecoder::Detail detail)
    : rank_(rank), thread_(thread), context_(context), decoder_(detail) {}

bool ThreadReader::Next() {
  resumption_.reset();
  bool load = false;
  while (true) {
    try {
      if (load) LoadChunk(thread_.chunks[next_chunk_++]);
      if (NextInChunk()) return true;
      if (next_chunk_ == thread_.chunks.size()) return TakeOpenCall();
    } catch (const DecodeError& error) {
      context_.warnings.push_back(fmt::format(
          "a chunk of {} is damaged ({}). The rest of it was left out, and the rank's later "
          "messages are not matched.",
          Show(rank_.path), error.what()));
      context_.lost_events += unread_calls_;
      failed_ = true;
      decoder_.Start({}, 0);
      if (next_chunk_ == thread_.chunks.size()) return false;
    }
    load = true;
  }
}

inline void ThreadReader::Translate(Shape& shape) const {
  if (shape.site >= sites_.size() || sites_[shape.site] == 0) {
    throw DecodeError("a site is not defined");
  }
  shape.site = sites_[shape.site];
  shape.peer = rank_.RunRank(shape.peer);
  if (shape.communicator == 0) return;
  const auto known = communicators_.find(shape.communicator);
  if (known == communicators_.end()) throw DecodeError("a communicator is not defined");
  shape.communicator = known->second;
}

inline bool ThreadReader::NextInChunk() {
  if (!decoder_.Next(event_)) return false;
  for (Step& step : event_.steps) {
    Translate(step.shape);
    if (step.request != 0 && rank_.cancelled_sends.contains(step.request))
      step.outcome = Outcome::kCancelled;
  }
  uint64_t calls = event_.kind == Event::Kind::kCall ? 1 : 0;
  for (PollCount& polls : event_.polls) {
    Shape shape = decoder_.shapes()[polls.shape - 1];
    Translate(shape);
    polls.shape = shape.site;
    calls += polls.calls;
  }
  unread_calls_ -= std::min(unread_calls_, calls);
  event_.begin_ns = rank_.scale.Time(event_.begin_ticks);
  event_.end_ns = std::max(event_.begin_ns, rank_.scale.Time(event_.end_ticks));
  event_.inner_ns = event_.inner_ticks != 0 ? std::min(rank_.scale.Length(event_.inner_ticks),
                                                       event_.end_ns - event_.begin_ns)
                                            : 0;
  event_.first_step = steps_;
  steps_ += event_.steps.size();
  return true;
}

void ThreadReader::LoadChunk(const ChunkPlace& place) {
  context_.NoteRead(place.frame.bytes);
  unread_calls_ = place.calls;
  auto chunk = ReadMessage<pb::Chunk>(rank_.path, place.frame);
  Catalog& catalog = context_.catalog;

  const StackReader stacks(chunk.modules(), rank_.process, catalog);
  for (const pb::Module& module : chunk.modules()) {
    if (!thread_.open_call) break;
    modules_[module.end_address()] = {stacks.ModuleOf(module.id()), module.load_bias(),
                                      module.begin_address()};
  }
  sites_.assign(static_cast<size_t>(chunk.sites_size()) + 1, 0);
  for (const pb::Site& site : chunk.sites()) {
    if (site.id() >= sites_.size()) throw DecodeError("a site is malformed");
    sites_[site.id()] = catalog.InternSite(
        {catalog.InternFunction(site.function()), stacks.StackOf(site), site.device_memory()});
  }
  communicators_.clear();
  for (const pb::Communicator& communicator : chunk.communicators()) {
    communicators_[communicator.id()] = catalog.InternCommunicator(
        Catalog::Communicator{.key = communicator.key(),
                              .size = communicator.size() + communicator.remote_size(),
                              .origin = communicator.origin(),
                              .name = communicator.name(),
                              .renamings = communicator.renamings(),
                              .kind = static_cast<ObjectKind>(communicator.kind()),
                              .inter = communicator.remote_size() != 0});
  }

  events_ = std::move(*chunk.mutable_events());
  decoder_.Start(events_, chunk.begin_ticks());
  if (place.sequence != next_sequence_ || failed_ || resumption_) {
    resumption_ = {decoder_.open_at_start(), decoder_.unlisted_receives(), failed_};
    for (OpenRequest& open : resumption_->open_receives) Translate(open.shape);
  }
  next_sequence_ = place.sequence + 1;
}

Shape ThreadReader::ShapeOf(const OpenCall& open) {
  Catalog::Address address{context_.catalog.InternModule({.process_id = rank_.process.id}),
                           open.return_address};
  const auto module = modules_.upper_bound(open.return_address);
  if (module != modules_.end() && open.return_address >= module->second.begin_address) {
    address = {module->second.id, open.return_address - module->second.load_bias};
  }
  const auto unpadded = [](const auto& text) {
    return std::string(text.begin(), std::ranges::find(text, '\0'));
  };
  Catalog::Stack stack{{address}};
  if (thread_.wants && thread_.wants->script.line != 0) {
    const OpenLine& script = thread_.wants->script;
    stack.script.push_back({context_.catalog.InternText(unpadded(script.function)),
                            context_.catalog.InternText(unpadded(script.file)), script.line});
  }
  const Catalog::Site site{.function = context_.catalog.InternFunction(unpadded(open.function)),
                           .stack = context_.catalog.InternStack(stack)};

  Shape shape{.site = context_.catalog.InternSite(site),
              .peer = thread_.open_peer,
              .tag = open.address.tag >= kAnyTag ? open.address.tag : kNoTag};
  if (const KnownCommunicator* known = rank_.ByHandle(open.communicator_handle)) {
    shape.communicator = context_.catalog.InternCommunicator(*known);
  }
  return shape;
}

// What arrived for the call that this one repeats says nothing about this one.
Shape ThreadReader::RepeatedShape(Shape shape) const {
  Translate(shape);
  if (shape.action == Action::kReceive) shape.bytes = kNoBytes;
  if ((shape.flags & (kWildcard | kFromAnyPeer | kWithAnyTag)) == kWildcard) {
    shape.peer = kNoPeer;
    shape.tag = kNoTag;
  }
  if ((shape.flags & kFromAnyPeer) != 0) shape.peer = kAnyPeer;
  if ((shape.flags & kWithAnyTag) != 0) shape.tag = kAnyTag;
  return shape;
}

bool ThreadReader::TakeOpenCall() {
  if (!thread_.open_call || std::exchange(open_call_taken_, true)) return false;
  const OpenCall& open = *thread_.open_call;
  // The thread died after it had recorded the call, or part of it, and before it had said so.
  const bool recorded = event_.kind == Event::Kind::kPolls ? open.begin_ticks < event_.end_ticks
                                                           : open.begin_ticks == event_.begin_ticks;
  if (recorded) return false;

  const Shape shape = thread_.open_shape ? RepeatedShape(*thread_.open_shape) : ShapeOf(open);
  event_ = {.thread = event_.thread};
  event_.kind = Event::Kind::kUnfinished;
  event_.begin_ticks = event_.end_ticks = open.begin_ticks;
  event_.begin_ns = event_.end_ns = rank_.scale.Time(open.begin_ticks);
  event_.first_step = steps_;
  event_.steps.push_back({.shape = shape, .stage = Step::Stage::kUnfinished});
  return true;
}

}  // namespace libprof
