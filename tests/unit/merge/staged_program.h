// MPI programs whose every time is given, and their analysis.
#pragma once

#include <random>

#include "merge/align/clocks.h"
#include "merge/api/session.h"
#include "merge/report/finding_formatter.h"
#include "tests/unit/merge/staged_run.h"

namespace libprof {

inline constexpr int64_t kMs = 1'000'000;

// Its times are milliseconds. MPI has started at 0.
class Program {
 public:
  explicit Program(uint32_t ranks) : stage_(ranks), ranks_(ranks) {
    for (uint32_t rank = 0; rank < ranks; ++rank) {
      Call(rank, "MPI_Init", {.action = Action::kStartup}, 0, 0);
    }
  }

  Program& At(uint32_t line) {
    stage_.set_line(line);
    return *this;
  }

  uint64_t Call(uint32_t rank, const std::string& function, const Shape& shape, double begin,
                double end) {
    return stage_.Call(rank, function, shape, begin * kMs, end * kMs);
  }

  void Wait(uint32_t rank, const std::string& function, const std::vector<uint64_t>& requests,
            double begin, double end) {
    stage_.Wait(rank, function, requests, begin * kMs, end * kMs);
  }

  // All ranks enter MPI_Finalize then.
  const Analysis& End(double at) { return EndEach(std::vector<double>(ranks_, at)); }

  // Each rank enters it at its own time, and leaves it with the last.
  const Analysis& EndEach(const std::vector<double>& at) {
    stage_.set_line(99);
    const double last = std::ranges::max(at);
    for (uint32_t rank = 0; rank < ranks_; ++rank) {
      Call(rank, "MPI_Finalize", {.action = Action::kStartup}, at[rank], last);
    }
    Run run = stage_.Finish();
    for (RankTrace& rank : run.ranks) {
      rank.finished = true;
      rank.end_ticks = rank.last_clock.ticks;
      rank.process.mpi_abi = "mpich";
    }
    AlignClocks(run);
    analysis_ = session_.emplace(std::move(run)).Analyse({}).summary.analysis;
    return analysis_;
  }

  // By "rank: location".
  std::map<std::string, int64_t> Causes() const {
    std::map<std::string, int64_t> causes;
    for (size_t rank = 0; rank < ranks_; ++rank) {
      for (const LocationTime& cause : analysis_.ranks[rank].causes) {
        causes[std::to_string(rank) + ": " + Name(cause.location)] = cause.time_ns;
      }
    }
    return causes;
  }

  std::map<std::string, int64_t> Path() const {
    std::map<std::string, int64_t> path;
    for (const LocationTime& part : analysis_.critical_path.parts)
      path[Name(part.location)] = part.time_ns;
    return path;
  }

  std::vector<std::string> Findings() const { return FindingTexts(session_->run(), analysis_); }

  // These two come after End.
  Analysis Narrowed(const Selection& part) {
    return session_->Analyse({.part = part}).summary.analysis;
  }
  double PredictedMs(const Scenario& scenario) {
    const Analysis& analysis = session_->Analyse({.scenario = scenario}).summary.analysis;
    return static_cast<double>(analysis.prediction.value_or(Prediction()).predicted_ns) / kMs;
  }

 private:
  std::string Name(uint32_t index) const {
    const Location& location = analysis_.locations[index];
    return (location.kind == Location::Kind::kBefore ? "before " : "") + location.name;
  }

  StagedRun stage_;
  uint32_t ranks_;
  std::optional<Session> session_;
  Analysis analysis_;
};

inline Shape To(uint32_t peer, uint8_t flags = 0) {
  return {.action = Action::kSend,
          .flags = flags,
          .peer = static_cast<int32_t>(peer),
          .tag = 0,
          .bytes = 8};
}

inline Shape From(uint32_t peer, uint8_t flags = 0) {
  Shape shape = To(peer, flags);
  shape.action = Action::kReceive;
  return shape;
}

inline Shape Together(uint64_t gives, uint64_t gets, int32_t root = kNoPeer, uint8_t flags = 0) {
  return {.action = Action::kCollective,
          .flags = flags,
          .peer = root,
          .bytes = gives,
          .received_bytes = gets};
}

// Ranks that work for random times between messages and collectives, of every kind that waits.
class RandomProgram {
 public:
  RandomProgram(uint32_t ranks, uint32_t seed) : program_(ranks), now_(ranks), random_(seed) {}

  const Analysis& Play(int operations) {
    for (int at = 0; at < operations; ++at) {
      program_.At(1 + Below(3));
      if (Below(4) == 0) {
        Collective();
      } else {
        Message();
      }
    }
    return program_.End(End());
  }

  Program& program() { return program_; }
  double End() const { return std::ranges::max(now_) + 1; }

 private:
  uint32_t Below(size_t end) { return static_cast<uint32_t>(random_() % end); }
  double Work(uint32_t rank) { return now_[rank] += Below(20); }

  void Message() {
    const uint32_t from = Below(now_.size());
    const auto to = static_cast<uint32_t>((from + 1 + Below(now_.size() - 1)) % now_.size());
    const bool posts = Below(2) == 0;
    const uint64_t request =
        posts ? program_.Call(to, "MPI_Irecv", From(from, kPosts), now_[to], now_[to]) : 0;
    const double sent = Work(from);
    const double asked = Work(to);
    now_[to] = std::max(sent, asked) + Below(3);
    now_[from] = Below(2) == 0 ? now_[to] : sent;
    program_.Call(from, "MPI_Send", To(to), sent, now_[from]);
    if (posts) return program_.Wait(to, "MPI_Wait", {request}, asked, now_[to]);
    program_.Call(to, "MPI_Recv", From(from), asked, now_[to]);
  }

  void Collective() {
    for (uint32_t rank = 0; rank < now_.size(); ++rank) Work(rank);
    const bool rooted = Below(2) == 0;
    const uint32_t root = Below(now_.size());
    const double ready = rooted ? now_[root] : std::ranges::max(now_);
    for (uint32_t rank = 0; rank < now_.size(); ++rank) {
      const double begin = std::exchange(now_[rank], std::max(now_[rank], ready) + Below(3));
      const Shape shape =
          rooted ? Together(rank == root ? 8 : 0, rank == root ? 0 : 8, static_cast<int32_t>(root))
                 : Together(8, 8);
      program_.Call(rank, rooted ? "MPI_Bcast" : "MPI_Allreduce", shape, begin, now_[rank]);
    }
  }

  Program program_;
  std::vector<double> now_;
  std::mt19937 random_;
};

}  // namespace libprof
