// Makes the traces of calls at known times, as hosts with known, wrong clocks would leave them.
#pragma once

#include <functional>
#include <map>

#include "merge/model/run.h"
#include "merge/read/definitions.h"
#include "proto/event_encoder.h"
#include "proto/trace.pb.h"

namespace libprof {

// All of its times are true nanoseconds. Each rank's calls must be added in order.
class StagedRun {
 public:
  struct Host {
    std::function<double(double)> error_ns = [](double) { return 0; };  // At a true time.
    double ticks_per_ns = 0.25;
    double day_error_ns = 0;  // Beyond that, in its time of day.
    double startup_ns = 0;    // When MPI_Init returned.
  };

  // One rank on each.
  explicit StagedRun(std::vector<Host> hosts) : hosts_(std::move(hosts)), ranks_(hosts_.size()) {}

  // They share one clock, whose ticks are nanoseconds.
  explicit StagedRun(size_t ranks)
      : hosts_(ranks, {.ticks_per_ns = 1}), ranks_(ranks), one_clock_(true) {}

  uint64_t Ticks(uint32_t rank, double ns) const {
    return static_cast<uint64_t>(Reading(rank, ns) * hosts_[rank].ticks_per_ns);
  }

  void Message(uint32_t from, double sent_ns, uint32_t to, double received_ns) {
    Call(from, "MPI_Send", {.action = Action::kSend, .peer = static_cast<int32_t>(to), .tag = 0},
         sent_ns, sent_ns);
    Call(to, "MPI_Recv", {.action = Action::kReceive, .peer = static_cast<int32_t>(from), .tag = 0},
         received_ns, received_ns);
  }

  void Collective(uint32_t rank, const std::string& function, uint64_t gives, uint64_t gets,
                  double begin_ns, double end_ns) {
    Call(rank, function, {.action = Action::kCollective, .bytes = gives, .received_bytes = gets},
         begin_ns, end_ns);
  }

  // Of app.py, from which the calls that are added next are made.
  void set_line(uint32_t line) { line_ = line; }

  // Returns the id of the request, if the shape posts one.
  uint64_t Call(uint32_t index, const std::string& function, Shape shape, double begin_ns,
                double end_ns) {
    Rank& rank = ranks_[index];
    if (rank.sites.empty()) rank.last_ticks = Ticks(index, 0);
    shape.site = SiteOf(rank, function);
    if (shape.action != Action::kNone && shape.action != Action::kStartup) shape.communicator = 1;

    const uint64_t begin = Ticks(index, begin_ns);
    const uint64_t end = Ticks(index, end_ns);
    std::array<uint8_t, 3 * encode::kMaxRecordBytes> bytes{};
    uint8_t* out = encode::DefineShape(bytes.data(), shape);
    out = encode::Call(out, kNewestShape, begin - rank.last_ticks, end - begin);
    if (shape.action == Action::kCollective) {
      out = encode::Record(out, Opcode::kNumber, rank.collectives++);
    }
    rank.chunk.mutable_events()->append(bytes.data(), out);
    rank.last_ticks = end;
    end_ns_ = std::max(end_ns_, end_ns);
    return (shape.flags & kPosts) != 0 ? ++rank.requests : 0;
  }

  void Wait(uint32_t index, const std::string& function, const std::vector<uint64_t>& requests,
            double begin_ns, double end_ns) {
    Call(index, function, {}, begin_ns, end_ns);
    Rank& rank = ranks_[index];
    for (const uint64_t request : requests) {
      std::array<uint8_t, encode::kMaxRecordBytes> bytes{};
      rank.chunk.mutable_events()->append(
          bytes.data(), encode::Completion(bytes.data(), rank.requests - request));
    }
  }

  Run Finish() {
    Run run{.world_size = static_cast<uint32_t>(ranks_.size())};
    for (uint32_t index = 0; index < ranks_.size(); ++index) {
      const Host& host = hosts_[index];
      pb::Chunk& chunk = ranks_[index].chunk;
      chunk.set_begin_ticks(Ticks(index, 0));
      pb::Communicator& world = *chunk.add_communicators();
      world.set_id(1);
      world.set_key(1);
      world.set_size(run.world_size);
      std::vector<ChunkEntry> chunks(1);
      chunks[0].begin_ticks = chunk.begin_ticks();
      chunks[0].end_ticks = Ticks(index, end_ns_);
      chunks[0].frame.message = chunk.SerializeAsString();
      const auto day_ns = static_cast<uint64_t>(Reading(index, 0) + host.day_error_ns);
      RankTrace& trace = run.ranks.emplace_back();
      trace.process = {.rank = index,
                       .world_size = run.world_size,
                       .clock_domain = std::to_string(one_clock_ ? 0 : index),
                       .start = Point(index, 0),
                       .start_unix_ns = day_ns};
      trace.threads = {{.chunks = chunks}};
      trace.clock_points = {Point(index, host.startup_ns)};
      trace.last_clock = Point(index, end_ns_);
      trace.startup_ticks = Ticks(index, host.startup_ns);
    }
    ReadDefinitions(run);
    return run;
  }

 private:
  struct Rank {
    pb::Chunk chunk;
    std::map<std::pair<std::string, uint32_t>, uint32_t> sites;
    uint64_t last_ticks = 0;
    uint64_t requests = 0;
    uint32_t collectives = 0;
  };

  double Reading(uint32_t rank, double ns) const { return 1e14 + ns + hosts_[rank].error_ns(ns); }

  ClockPoint Point(uint32_t rank, double ns) const {
    return {Ticks(rank, ns), static_cast<uint64_t>(Reading(rank, ns))};
  }

  uint32_t SiteOf(Rank& rank, const std::string& function) const {
    const auto [entry, added] = rank.sites.try_emplace({function, line_}, rank.sites.size() + 1);
    if (!added) return entry->second;
    pb::Site& site = *rank.chunk.add_sites();
    site.set_id(entry->second);
    site.set_function(function);
    pb::ScriptFrame& frame = *site.add_script();
    frame.set_function("main");
    frame.set_file("app.py");
    frame.set_line(line_);
    return entry->second;
  }

  std::vector<Host> hosts_;
  std::vector<Rank> ranks_;
  bool one_clock_ = false;
  uint32_t line_ = 1;
  double end_ns_ = 1e6;
};

}  // namespace libprof
