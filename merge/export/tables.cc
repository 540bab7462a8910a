#include "merge/export/tables.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "merge/base/formatter.h"
#include "merge/export/table_list.h"
#include "merge/match/launches.h"
#include "merge/model/names.h"
#include "merge/read/compilations.h"
#include "merge/read/thread_reader.h"
#include "merge/read/usage_file.h"
#include "merge/report/diagnostics.h"
#include "merge/report/thread_formatter.h"
#include "merge/symbols/sampled_frames.h"

namespace libprof {
namespace {

template <typename Number>
std::optional<Number> Unless(Number none, Number value) {
  return value != none ? std::optional(value) : std::nullopt;
}
std::optional<int32_t> IfKnown(int32_t number) {
  return number >= 0 ? std::optional(number) : std::nullopt;
}

class TableFiller final : public Reducer, ShardObserver {
 public:
  TableFiller(Session& session, const Selection& selection, TableSink& sink)
      : session_(session),
        run_(session.run()),
        selection_(selection),
        context_(run_.catalog, &session.executor().progress()),
        catalog_(run_.catalog),
        names_(session.names()),
        tables_(sink) {}

  Exported Fill() {
    const Summary* summary = tables_.messages || tables_.waits || tables_.run ? &Match() : nullptr;
    session_.executor().Begin("merging", run_.ChunkBytes() + run_.ActivityBytes());
    for (uint32_t rank = 0; rank < run_.ranks.size(); ++rank) {
      if (selection_.HasRank(RankAt(rank))) AddRank(rank);
    }
    AddNames();
    std::vector<std::string> own = session_.FinishNames();
    if (tables_.compilations) AddCompilations(own);
    Exported exported;
    if (summary != nullptr) {
      exported.warnings = WarningsOf(run_, *summary, own);
      AddRun(*summary, exported.warnings);
    } else {
      exported.warnings = WarningsOf(run_);
      for (auto* more : {&context_.losses.warnings, &own})
        std::ranges::move(*more, std::back_inserter(exported.warnings));
    }
    for (const TableList::Table& table :
         {tables_.calls, tables_.ranges, tables_.kernels, tables_.cuda_calls})
      exported.events += table.rows();
    return exported;
  }

  ShardObserver& OfShard(uint32_t /*shard*/) override { return *this; }
  bool IsSerial() const override { return true; }

  void OnMessage(const MessageEnd& send, const MessageEnd& receive) override {
    AddMessage(&send, &receive);
  }

  void OnUnmatched(Side side, const MessageEnd& end) override {
    AddMessage(side == Side::kSend ? &end : nullptr, side == Side::kSend ? nullptr : &end);
  }

 private:
  uint32_t RankAt(uint32_t index) const { return run_.ranks[index].process.rank; }
  bool Shows(uint32_t rank, int64_t begin_ns, int64_t end_ns) const {
    return selection_.HasRank(RankAt(rank)) && selection_.Overlaps(begin_ns, end_ns);
  }

  // The whole run, since a message may have only one end in the window.
  const Summary& Match() {
    const Job job(run_, session_.executor());
    std::optional<Dependencies> found;
    const auto start = [&]() -> Reducer& { return *this; };
    const Summary& summary = session_.Match(job, {}, {}, start, found).summary;
    if (!tables_.waits) return summary;
    for (const Dependencies::OfTrack& track : found->by_track) {
      for (const Wait& wait : track.waits.Forwards()) AddWait(wait);
    }
    return summary;
  }

  void AddRank(uint32_t rank) {
    const RankTrace& trace = run_.ranks[rank];
    tables_.ranks.Add(RankAt(rank), trace.process.host, trace.process.pid, trace.finished);
    if (tables_.calls) AddCalls(rank);
    if (tables_.kernels || tables_.cuda_calls || tables_.ranges) {
      for (LaunchJoiner joiner(trace, context_); joiner.Next();)
        AddActivity(rank, joiner.activity());
    }
    if (tables_.samples) AddSamples(rank);
    if (tables_.gpu_samples) AddGpuSamples(rank);
    if (tables_.stack_samples) AddStackSamples(rank);
  }

  void AddCalls(uint32_t rank) {
    const RankTrace& trace = run_.ranks[rank];
    for (const ThreadTrace& thread : trace.threads) {
      SliceReader reader(
          trace, thread, context_, ThreadReader::Detail::kOperations,
          ChunkRange::Between(trace, thread, selection_.begin_ns, selection_.end_ns));
      while (reader.Next()) AddSlice(rank, thread.os_thread_id, reader.slice());
    }
  }

  void AddSlice(uint32_t rank, uint32_t thread, const Slice& slice) {
    if (!selection_.Overlaps(slice.begin_ns, slice.end_ns)) return;
    const auto add = [&](const Shape& shape, uint64_t count, std::optional<double> time_s) {
      tables_.calls.Add(
          RankAt(rank), thread, catalog_.FunctionAt(shape.site), shape.site,
          Seconds(slice.begin_ns), time_s ? std::optional(Seconds(slice.end_ns)) : std::nullopt,
          time_s, count, Unless(0U, shape.communicator), IfKnown(shape.peer),
          IfKnown(IsAboutObject(shape) ? kNoTag : shape.tag), Unless(kNoBytes, shape.bytes));
    };
    for (const Polls& polls : slice.polls)
      add({polls.shape->site}, polls.calls, Seconds(run_.ranks[rank].scale.Length(polls.ticks)));
    if (slice.kind == EventKind::kCall) add(slice.shape(), 1, Seconds(slice.OwnNs()));
    if (slice.kind == EventKind::kUnfinished) add(slice.shape(), 0, std::nullopt);
  }

  void AddWait(const Wait& wait) {
    const uint32_t rank = run_.tracks[wait.track].rank;
    if (wait.kind == WaitKind::kIdleStream || !Shows(rank, wait.begin_ns, wait.until_ns)) return;
    tables_.waits.Add(RankAt(rank), NameOf(wait.kind), RankAt(run_.tracks[wait.cause].rank),
                      Seconds(wait.begin_ns), Seconds(wait.until_ns));
  }

  void AddMessage(const MessageEnd* send, const MessageEnd* receive) {
    const auto shows = [&](const MessageEnd* end) {
      return end != nullptr &&
             Shows(run_.tracks[end->call.track].rank, end->HasTime() ? end->time_ns : kLongAgoNs,
                   end->HasTime() ? end->time_ns : kNeverNs);
    };
    if (!tables_.messages || (!shows(send) && !shows(receive))) return;
    const auto time_s = [](const MessageEnd* end) {
      return end != nullptr && end->HasTime() ? std::optional(Seconds(end->time_ns)) : std::nullopt;
    };
    const auto site = [](const MessageEnd* end) {
      return Unless(0U, end != nullptr ? end->call.site : 0);
    };
    const MessageEnd& known =
        send != nullptr && (send->bytes != 0 || !time_s(receive)) ? *send : *receive;
    const Channel& channel = known.channel;
    tables_.messages.Add(IfKnown(channel.from), IfKnown(channel.to), IfKnown(channel.tag),
                         known.bytes, channel.communicator, time_s(send), time_s(receive),
                         site(send), site(receive), send != nullptr && receive != nullptr);
  }

  void AddWork(uint32_t rank, const JoinedActivity& work) {
    const ActivityShape::Numbers& shape = work.shape;
    const bool moves = shape.kind == ActivityKind::kCopy || shape.kind == ActivityKind::kSet;
    std::vector<std::string_view> ranges;
    for (const OpenRanges::Range& range : work.Ranges())
      ranges.emplace_back(catalog_.text(range.name));
    std::set<std::string> functions;
    for (const NcclOperation& own : work.operations) functions.insert(NcclName(own.function));
    tables_.kernels.Add(RankAt(rank), UuidText(run_.devices[shape.device].info.uuid), shape.stream,
                        NameOfWork(shape.kind), catalog_.text(work.name), Seconds(work.begin_ns),
                        Seconds(work.end_ns), Seconds(work.duration_ns),
                        Unless(kNoBytes, moves ? shape.bytes : kNoBytes),
                        work.call ? std::optional(Seconds(work.call->begin_ns)) : std::nullopt,
                        ranges.empty() ? "" : ranges.back(),
                        fmt::format("{}", fmt::join(ranges, " > ")),
                        work.is_nccl_kernel ? "NCCL" : catalog_.CudaInfoOf(work.name).other_library,
                        fmt::format("{}", fmt::join(functions, ", ")));
  }

  void AddActivity(uint32_t rank, const JoinedActivity& activity) {
    if (!Shows(rank, activity.begin_ns, activity.end_ns)) return;
    const ActivityShape::Numbers& shape = activity.shape;
    const std::string& name = catalog_.text(activity.name);
    const double begin_s = Seconds(activity.begin_ns);
    const double end_s = Seconds(activity.end_ns);
    if (activity.IsWork()) {
      if (tables_.kernels) AddWork(rank, activity);
    } else if (activity.IsCall()) {
      tables_.cuda_calls.Add(RankAt(rank), shape.thread, name, begin_s, end_s, shape.result,
                             Seconds(activity.duration_ns), activity.count);
    } else if (shape.kind == ActivityKind::kRange || shape.kind == ActivityKind::kMark) {
      tables_.ranges.Add(RankAt(rank), shape.thread, name, catalog_.text(activity.detail), begin_s,
                         activity.unfinished ? std::nullopt : std::optional(end_s),
                         shape.kind == ActivityKind::kMark);
    }
  }

  void AddStackSamples(uint32_t rank) {
    ActivityReader reader(run_.ranks[rank], context_, ActivityReader::Part::kSamples);
    for (RunActivity sample; reader.Next(sample);) {
      if (sample.id == 0 || !selection_.Overlaps(sample.begin_ns, sample.begin_ns)) continue;
      const std::vector<FrameRef> frames = ShownFrames(sample.stack, names_);
      const Source source = frames.empty() ? Source{} : frames.front().get();
      tables_.stack_samples.Add(
          RankAt(rank), sample.shape.thread, Seconds(sample.begin_ns), Seconds(sample.WeightNs()),
          frames.empty() ? "" : source.Function(), source.file, Unless(0U, source.line),
          NameOf(sample.State()),
          sample.State() == ThreadState::kIo ? catalog_.text(sample.name) : "");
    }
  }

  void AddSamples(uint32_t rank) {
    for (const Usage::Reading& reading : LoadUsage(run_.ranks[rank]).readings) {
      if (!selection_.Overlaps(reading.at_ns, reading.at_ns)) continue;
      tables_.samples.Add(RankAt(rank), Seconds(reading.at_ns), reading.resident,
                          Seconds(static_cast<int64_t>(reading.cpu_ns)),
                          reading.minor_faults + reading.major_faults,
                          Unless(kNoReading, reading.group_used),
                          Unless(kNoReading, reading.host_available));
    }
  }

  void AddGpuSamples(uint32_t rank) {
    for (const GpuUsage::Reading& reading : LoadGpuUsage(run_.ranks[rank]).readings) {
      if (!selection_.Overlaps(reading.at_ns, reading.at_ns)) continue;
      const auto unless = [](uint16_t error, auto value) {
        return error == 0 ? std::optional(value) : std::nullopt;
      };
      tables_.gpu_samples.Add(UuidText({reading.uuid.data(), reading.uuid.size()}),
                              Seconds(reading.at_ns), unless(reading.memory_error, reading.used),
                              unless(reading.busy_error, reading.busy_percent / 100.0),
                              unless(reading.power_error, reading.milliwatts / 1000.0));
    }
  }

  void AddNames() {
    for (uint32_t site = 1; tables_.sites && site < catalog_.sites().size(); ++site) {
      const Source source = names_.OfSite(site);
      tables_.sites.Add(site, catalog_.FunctionAt(site), source.function, source.file,
                        Unless(0U, source.line), source.address);
    }
    for (uint32_t id = 1; id < catalog_.communicators().size(); ++id) {
      const Catalog::Communicator& communicator = catalog_.communicator(id);
      tables_.communicators.Add(id, NameOf(communicator), communicator.size);
    }
  }

  void AddCompilations(std::vector<std::string>& warnings) {
    for (const Compilation& own : ReadCompilations(run_, warnings)) {
      const auto& [code, arguments, output, temporaries] = own.sizes;
      tables_.compilations.Add(own.name, own.rank, own.time_s, code, arguments, output, temporaries,
                               own.jaxpr.native(), own.stablehlo.native(), own.hlo.native());
    }
  }

  void AddRun(const Summary& summary, const std::vector<std::string>& warnings) {
    const ProcessInfo& first = run_.ranks.front().process;
    tables_.run.Add(run_.id, run_.world_size, fmt::format("{}", fmt::join(first.command, " ")),
                    Seconds(static_cast<int64_t>(first.start_unix_ns)), summary.complete,
                    summary.lost_events);
    for (std::string warning : warnings) {
      std::ranges::replace(warning, '\n', ' ');
      tables_.warnings.Add(warning);
    }
  }

  Session& session_;
  const Run& run_;
  const Selection& selection_;
  ReadContext context_;
  const Catalog& catalog_;
  SourceNames& names_;
  const TableList tables_;
};

}  // namespace

Exported WriteTables(Session& session, const Selection& selection, TableSink& sink) {
  return TableFiller(session, selection, sink).Fill();
}

}  // namespace libprof
