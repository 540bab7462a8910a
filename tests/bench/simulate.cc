// Writes the run of a job that is too large for one machine, with the real recorder:
//
//   simulate FOLDER RANKS STEPS [drift]
//
// In each step the ranks work, swap halos on a periodic grid and reduce. Rank 7 works half as long
// again as the others. With `drift`, every host of 64 ranks has a clock of its own, which is off by
// up to a millisecond and by up to 100 parts in a million.

#include <cmath>
#include <iostream>
#include <map>

#include "collector/call_recorder.h"
#include "collector/clock.h"
#include "collector/process_trace.h"
#include "proto/format.h"
#include "proto/hash.h"

namespace libprof {
namespace {

constexpr Function kInit("MPI_Init");
constexpr Function kIrecv("MPI_Irecv");
constexpr Function kIsend("MPI_Isend");
constexpr Function kWaitall("MPI_Waitall");
constexpr Function kAllreduce("MPI_Allreduce");
constexpr Function kFinalize("MPI_Finalize");

constexpr uint32_t kWorld = 1;
constexpr uint32_t kSlowRank = 7;
constexpr uint32_t kRanksOnHost = 64;
constexpr uint64_t kWorkTicks = 300'000;
constexpr uint64_t kCallTicks = 600;
constexpr uint64_t kStepTicks = kWorkTicks * 8 / 5;

uint64_t Work(uint32_t rank, uint64_t step) {
  return (rank == kSlowRank ? kWorkTicks * 3 / 2 : kWorkTicks) +
         HashWords({rank, step}) % (kWorkTicks / 20);
}

// One in this program, so that it has a name.
uintptr_t Site() { return reinterpret_cast<uintptr_t>(&Work) + 1; }

class Rank {
 public:
  // It returns from MPI_Init now.
  Rank(const std::filesystem::path& folder, const ProcessInfo& process, bool drifts)
      : rank_(process.rank),
        size_(process.world_size),
        start_(process.start.ticks),
        now_(start_),
        error_(drifts ? HashWords({rank_ / kRanksOnHost}) % 1000 : 0),
        file_(folder / RankStem(process.rank, 0), process),
        recorder_(file_, now_, false, nullptr) {
    const auto row = static_cast<uint32_t>(std::sqrt(size_));
    for (const uint32_t away : {1U, size_ - 1, row, size_ - row}) {
      neighbours_.push_back((rank_ + away) % size_);
    }
    Add(kInit, {.action = Action::kStartup}, nullptr, 0);
  }

  void Run(uint64_t steps) {
    for (uint64_t step = 0; step < steps; ++step) Step(step);
    Add(kFinalize, {.action = Action::kStartup}, nullptr, 0);
    file_.Finish(FrameKind::kChunk);
  }

 private:
  static Shape Halo(Action action, uint32_t peer, size_t side) {
    return {.action = action,
            .flags = kPosts,
            .communicator = kWorld,
            .peer = static_cast<int32_t>(peer),
            .tag = static_cast<int32_t>(side),
            .bytes = uint64_t{4096} << side / 2};
  }

  // Of its host's clock.
  uint64_t Reading() const { return now_ + 3000 * error_ + (now_ - start_) * error_ / 10'000'000; }

  void Step(uint64_t step) {
    const uint64_t begin = now_;
    now_ += Work(rank_, step);
    uint64_t arrived = 0;
    for (size_t side = 0; side < 4; ++side) {
      Add(kIrecv, Halo(Action::kReceive, neighbours_[side ^ 1], side), nullptr, 0);
      arrived = std::max(arrived, begin + Work(neighbours_[side], step) + 9 * kCallTicks);
    }
    for (size_t side = 0; side < 4; ++side) {
      Add(kIsend, Halo(Action::kSend, neighbours_[side], side), &sends_.at(side), 0);
    }
    Add(kWaitall, {}, nullptr, arrived);
    Add(kAllreduce,
        {.action = Action::kCollective, .communicator = kWorld, .bytes = 8, .received_bytes = 8},
        &collectives_, begin + kStepTicks);
  }

  const ShapeId& Intern(const Function& function, const Shape& shape) {
    if (!recorder_.KnowsCommunicator(kWorld)) {
      recorder_.DefineCommunicator({.id = kWorld, .key = 1, .size = size_, .rank = rank_});
    }
    const ShapeKey key{Site(),
                       &function,
                       ShapeKey::Kind(shape.communicator, shape.action, shape.flags),
                       ShapeKey::Ends(shape.peer, shape.tag),
                       shape.bytes,
                       shape.received_bytes};
    const ShapeId* known = recorder_.FindShape(key);
    return known != nullptr ? *known : recorder_.DefineShape(key, {shape.peer, shape.tag}, [] {});
  }

  void Add(const Function& function, const Shape& shape, ChannelCounter* counter, uint64_t until) {
    Call call{&function, Site(), 0, 0, 0, 1};
    recorder_.Enter(call, {}, [&] { return Reading(); });
    now_ = std::max(now_ + kCallTicks, until);
    call.end_ticks = Reading();
    recorder_.BeginCall(call);
    recorder_.AddCall(call, Intern(function, shape));
    if (counter != nullptr) recorder_.AddNumber(*counter, 1);
    if ((shape.flags & kPosts) != 0) {
      recorder_.AddRequestId(++requests_);
      open_.push_back({&function, shape, recorder_.chunk_stamp()});
    }
    if (&function == &kWaitall) Complete(call);
    recorder_.Commit(call);
  }

  void Complete(const Call& call) {
    uint64_t request = requests_ - open_.size();
    for (const Request& own : open_) {
      if (recorder_.BeginOperation()) recorder_.ContinueCall(call, Intern(kWaitall, {}));
      ++request;
      if (own.chunk_stamp == recorder_.chunk_stamp()) {
        recorder_.AddCompletion(request);
      } else {
        recorder_.AddCompletion(request, Intern(*own.function, own.shape));
      }
      if (own.shape.action == Action::kReceive) recorder_.AddNumber(receives_.at(own.shape.tag), 1);
    }
    open_.clear();
  }

  struct Request {
    const Function* function;
    Shape shape;
    uint32_t chunk_stamp;
  };

  uint32_t rank_;
  uint32_t size_;
  uint64_t start_;
  uint64_t now_;
  uint64_t error_;  // Of its clock, in thousandths of the most.
  std::vector<uint32_t> neighbours_;
  std::array<ChannelCounter, 4> sends_;
  std::array<ChannelCounter, 4> receives_;
  ChannelCounter collectives_;
  uint64_t requests_ = 0;
  std::vector<Request> open_;
  TraceFile file_;
  CallRecorder recorder_;
};

void Simulate(const std::filesystem::path& folder, uint32_t ranks, uint64_t steps, bool drifts) {
  std::filesystem::create_directories(folder);
  ProcessInfo process = DescribeProcess();
  process.world_size = ranks;
  process.mpi_abi = process.mpi_library = "simulated";
  const auto start = [&](uint32_t rank) {
    process.rank = rank;
    process.id = rank + 1;
    process.host = "node" + std::to_string(rank / kRanksOnHost);
    if (drifts) process.clock_domain = process.host;
    return std::make_unique<Rank>(folder, process, drifts);
  };
  // The reader's first guess of a clock is that hosts leave MPI_Init together, as real ones do.
  std::map<uint32_t, std::unique_ptr<Rank>> started;
  for (uint32_t rank = 0; drifts && rank < ranks; rank += kRanksOnHost) started[rank] = start(rank);
  for (uint32_t rank = 0; rank < ranks; ++rank) {
    const auto early = started.extract(rank);
    (early ? std::move(early.mapped()) : start(rank))->Run(steps);
  }
}

}  // namespace
}  // namespace libprof

int main(int argc, char** argv) try {
  if (argc != 4 && (argc != 5 || std::string_view(argv[4]) != "drift"))
    throw std::invalid_argument("it takes a folder, ranks, steps and perhaps `drift`");
  libprof::Simulate(argv[1], static_cast<uint32_t>(std::stoul(argv[2])), std::stoull(argv[3]),
                    argc == 5);
  return 0;
} catch (const std::exception& error) {
  std::cerr << "simulate: " << error.what() << '\n';
  return 1;
}
