// Any sequence of events comes back from the reader as it went into the recorder: from a finished
// trace, from one that was never finished, and from any one chunk alone.

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <map>
#include <random>

#include "collector/call_recorder.h"
#include "merge/read/load_run.h"
#include "merge/read/thread_reader.h"
#include "tests/unit/scratch_folder.h"

namespace libprof {
namespace {

constexpr std::array kFunctions{Function("MPI_A"), Function("MPI_B"),
                                Function("MPI_A_name_of_all_the_32_letters")};

struct PlainOperation {
  Shape shape;
  Operation::Stage stage = Operation::Stage::kWhole;
  Outcome outcome = Outcome::kDone;
  uint64_t request = 0;
  std::optional<uint64_t> number;
  bool operator==(const PlainOperation&) const = default;
};

// An event in terms that depend on no chunk. A site is its function's index << 32 | its address.
struct Plain {
  struct Part {
    uint64_t site = 0;
    PlainOperation step;
    bool operator==(const Part&) const = default;
  };
  uint64_t begin_ticks = 0;
  uint64_t end_ticks = 0;
  uint64_t inner_ticks = 0;
  std::vector<Part> parts;
  bool operator==(const Plain&) const = default;
};

struct History {
  std::vector<Plain> calls;
  std::map<uint64_t, std::pair<uint64_t, uint64_t>> polls;  // By site: calls and ticks.
  bool operator==(const History&) const = default;
};

constexpr uint32_t kPollAddress = 0x1000;

// Drives a recorder at random, and keeps what a reader should find.
class Author {
 public:
  Author(TraceFile& file, uint64_t seed) : random_(seed), recorder_(file, now_, false, nullptr) {}

  void AddEvent(size_t depth = 0) {
    const uint64_t kind = Below(100);
    // Nested calls lie lower in memory, as on a stack.
    Call call{&kFunctions.at(Below(kFunctions.size())),
              kind < 20 ? kPollAddress + Below(12) : Below(Below(2) == 0 ? 40 : 2),
              0,
              0,
              0,
              9 - depth};
    recorder_.Enter(call, {}, [&] { return now_ += Ticks(); });
    if (kind < 20) return AddPoll(call);
    const uint64_t busy_before = busy_ticks_;
    while (kind < 24 && depth < 2 && Below(2) == 0) AddEvent(depth + 1);
    call.end_ticks = now_ += Ticks() + 1;

    Plain& plain = history_.calls.emplace_back(
        Plain{call.begin_ticks, call.end_ticks, busy_ticks_ - busy_before, {}});
    busy_ticks_ = busy_before + call.end_ticks - call.begin_ticks;
    recorder_.BeginCall(call);
    Plain::Part own = NewPart(call);
    recorder_.AddCall(call, Intern(own));
    plain.parts.push_back(Finish(own));
    for (uint64_t steps = kind == 99 ? Below(3000) : Below(3); steps > 0; --steps) {
      if (recorder_.BeginOperation()) recorder_.ContinueCall(call, Intern({SiteOf(call), {}}));
      plain.parts.push_back(!open_.empty() && Below(2) == 0 ? Complete() : AddOperation(call));
    }
    recorder_.Commit(call);
  }

  const History& history() const { return history_; }

 private:
  uint64_t Below(uint64_t limit) { return random_() % limit; }
  // Mostly small, as real ones are, and of every length that a varint has.
  uint64_t Spread(uint64_t most_bits) {
    return random_() >> (63 - Below(Below(8) == 0 ? most_bits : 3));
  }
  uint64_t Ticks() { return Spread(44); }

  static uint64_t SiteOf(const Call& call) {
    return static_cast<uint64_t>(call.function - kFunctions.data()) << 32 | call.return_address;
  }

  void AddPoll(Call& call) {
    call.end_ticks = now_ += Ticks() + 1;
    const uint64_t subject = (SiteOf(call) + 1) * 0x9e3779b97f4a7c15;
    if (!recorder_.TryAddPoll(call, subject)) {
      recorder_.BeginPoll(call);
      recorder_.AddPoll(call, Intern({SiteOf(call), {}}), subject);
    }
    recorder_.Commit(call);
    auto& [calls, ticks] = history_.polls[SiteOf(call)];
    ++calls;
    ticks += call.end_ticks - call.begin_ticks;
    busy_ticks_ += call.end_ticks - call.begin_ticks;
  }

  Plain::Part NewPart(const Call& call) {
    // Most are of a few kinds, so that their shapes come to vary, and some are all alike.
    const bool is_usual = Below(4) != 0;
    Shape shape{.action = static_cast<Action>(is_usual ? 1 + Below(3) : Below(7)),
                .flags = static_cast<uint8_t>(Below(is_usual ? 2 : 8))};
    if (Below(4) == 0) return {SiteOf(call), {.shape = shape}};
    shape.peer = static_cast<int32_t>(Spread(30)) + kUnknownPeer;
    shape.bytes = Spread(64) - 1;
    if (shape.action == Action::kCollective) {
      shape.received_bytes = Spread(64) - 1;
    } else {
      shape.tag = static_cast<int32_t>(Below(2) == 0 ? Spread(31) : Below(400)) + kAnyTag;
    }
    return {SiteOf(call), {.shape = shape}};
  }

  const ShapeId& Intern(const Plain::Part& part) {
    const Shape& shape = part.step.shape;
    const ShapeKey key{static_cast<uint32_t>(part.site),
                       &kFunctions.at(part.site >> 32),
                       ShapeKey::Kind(0, shape.action, shape.flags),
                       ShapeKey::Ends(shape.peer, shape.tag),
                       shape.bytes,
                       shape.received_bytes};
    const ShapeId* known = recorder_.FindShape(key);
    return known != nullptr ? *known : recorder_.DefineShape(key, {shape.peer, shape.tag}, [] {});
  }

  void Number(PlainOperation& step) {
    const Shape& shape = step.shape;
    if (!HasChannel(shape)) return;
    const bool collective = shape.action == Action::kCollective;
    auto& [counter, next] =
        channels_[{shape.action, collective ? 0 : shape.peer, CounterOf(shape.tag)}];
    if (shape.tag >= kCountedTags) next |= kIsChecksum;
    recorder_.AddNumber(counter, WeightOf(shape.tag));
    step.number = std::exchange(next, NumberAfter(next, shape.tag));
    if (Below(20) == 0) {  // As if another thread had taken the next.
      counter.mark = 0;
      counter.next += WeightOf(shape.tag);
      next = NumberAfter(next, shape.tag);
    }
  }

  Plain::Part Finish(Plain::Part part) {
    PlainOperation& step = part.step;
    const bool posts = (step.shape.flags & kPosts) != 0;
    if (!posts || step.shape.action != Action::kReceive) Number(step);
    if (posts) {
      step.stage = Operation::Stage::kPosted;
      step.request = last_request_ += 1 + Spread(10) / 4;
      recorder_.AddRequestId(step.request);
      open_.emplace_back(part, recorder_.chunk_stamp());
    }
    return part;
  }

  Plain::Part AddOperation(const Call& call) {
    const Plain::Part part = NewPart(call);
    recorder_.AddOperation(Intern(part));
    return Finish(part);
  }

  Plain::Part Complete() {
    const auto chosen = open_.begin() + static_cast<ptrdiff_t>(Below(2) * Below(open_.size()));
    auto [part, chunk_stamp] = *chosen;
    open_.erase(chosen);
    PlainOperation& step = part.step;
    if (chunk_stamp == recorder_.chunk_stamp()) {
      recorder_.AddCompletion(step.request);
    } else {
      recorder_.AddCompletion(step.request, Intern(part));
    }
    step.stage = Operation::Stage::kCompleted;
    step.number.reset();
    if (step.shape.action != Action::kReceive) return part;
    step.outcome = static_cast<Outcome>(Below(3));
    if (step.outcome != Outcome::kDone) {
      recorder_.AddOutcome(step.outcome);
    } else if (Below(2) == 0) {
      step.shape.peer = static_cast<int32_t>(Below(4));
      step.shape.bytes = Spread(40);
      recorder_.AddStatus(Intern(part));
    }
    if (step.outcome != Outcome::kCancelled) Number(step);
    return part;
  }

  std::mt19937_64 random_;
  uint64_t now_ = 1000;
  uint64_t busy_ticks_ = 0;
  uint64_t last_request_ = 0;
  std::map<std::tuple<Action, int32_t, int32_t>, std::pair<ChannelCounter, uint64_t>> channels_;
  std::vector<std::pair<Plain::Part, uint32_t>> open_;
  History history_;
  CallRecorder recorder_;
};

std::tuple<int64_t, int64_t, uint32_t> OutlineOf(const Slice& event) {
  return {event.begin_ns, event.end_ns, event.operations.empty() ? 0 : event.shape().site};
}

void Read(const Run& run, const ThreadTrace& thread, ChunkRange chunks, History& history) {
  const RankTrace& rank = run.ranks.at(0);
  ReadContext context(run.catalog);
  const auto site_of = [&](uint64_t id) {
    const Catalog::Site& site = context.catalog.site(static_cast<uint32_t>(id));
    const auto* function =
        std::ranges::find(kFunctions, context.catalog.functions()[site.function], &Function::Name);
    return static_cast<uint64_t>(function - kFunctions.begin()) << 32 |
           context.catalog.stacks()[site.stack].addresses.at(0).offset;
  };
  const auto add_polls = [&](uint64_t site, uint64_t calls, uint64_t ticks) {
    history.polls[site].first += calls;
    history.polls[site].second += ticks;
  };
  SliceReader calls(rank, thread, context, EventDecoder::Detail::kCalls, chunks);
  for (SliceReader reader(rank, thread, context, EventDecoder::Detail::kOperations, chunks);
       reader.Next();) {
    const Slice event = reader.slice();
    RC_ASSERT(calls.Next() && OutlineOf(calls.slice()) == OutlineOf(event));
    for (const Polls& polls : event.polls)
      add_polls(site_of(polls.shape->site), polls.calls, polls.ticks);
    if (event.operations.empty()) continue;
    if (const uint64_t site = site_of(event.shape().site); (site & kPollAddress) != 0) {
      add_polls(site, 1, event.end_ticks - event.begin_ticks);
      continue;
    }
    const bool continued = event.kind == EventKind::kContinued;
    if (!continued)
      history.calls.push_back({event.begin_ticks, event.end_ticks, event.inner_ticks, {}});
    for (size_t i = continued ? 1 : 0; i < event.operations.size(); ++i) {
      Plain::Part& part = history.calls.back().parts.emplace_back();
      const Operation& own = event.operations[i];
      part = {site_of(own.shape->site),
              {static_cast<const Shape&>(*own.shape), own.stage, own.outcome, own.request,
               own.Number()}};
      part.step.shape.site = 0;
    }
  }
  RC_ASSERT(context.losses.warnings.empty());
}

TEST(RoundTrip, AnySequenceSurvives) {
  size_t most_chunks = 0;
  EXPECT_TRUE(rc::check([&](uint64_t seed, bool finished) {
    const int events = *rc::gen::inRange(0, 3000);
    const ScratchFolder folder;
    TraceFile file(folder.path() / "rank-0", {.id = 1, .world_size = 1});
    const auto author = std::make_unique<Author>(file, seed);
    for (int i = 0; i < events; ++i) author->AddEvent();
    if (finished) file.Finish(FrameKind::kChunk);

    libprof::Run run = LoadRun({folder.path()});
    RankTrace& rank = run.ranks.at(0);
    rank.process.world_size = ~uint32_t{0};  // So that every peer is in it.
    RC_ASSERT(rank.finished == finished);
    RC_ASSERT(rank.lost_calls == 0U && !rank.has_gaps && !rank.tail_unknown);
    History whole;
    History by_chunk;
    for (const ThreadTrace& thread : rank.threads) {
      Read(run, thread, {}, whole);
      for (size_t at = 0; at < thread.chunks.size(); ++at)
        Read(run, thread, {at, at + 1}, by_chunk);
      most_chunks = std::max(most_chunks, thread.chunks.size());
    }
    RC_ASSERT(whole == author->history());
    RC_ASSERT(by_chunk == author->history());
  }));
  EXPECT_GT(most_chunks, 3U);
}

}  // namespace
}  // namespace libprof
