// docs/exports.md describes the tables. Columns and tables may be added, and none may change.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "merge/base/file.h"
#include "merge/base/words.h"
#include "merge/export/database.h"
#include "merge/export/exports.h"
#include "merge/match/launches.h"
#include "merge/model/names.h"
#include "merge/read/usage_file.h"
#include "merge/report/diagnostics.h"
#include "merge/report/thread_words.h"
#include "merge/symbols/sampled_frames.h"

namespace libprof {
namespace {

constexpr int kTablesVersion = 1;

template <typename Number>
std::optional<Number> Unless(Number none, Number value) {
  return value != none ? std::optional(value) : std::nullopt;
}
std::optional<int32_t> IfKnown(int32_t number) {
  return number >= 0 ? std::optional(number) : std::nullopt;
}

class Tables final : public Reducer, ShardObserver {
 public:
  Tables(Session& session, const Selection& selection, const Database& database)
      : run_(session.run()),
        selection_(selection),
        context_(run_.catalog, &session.executor().progress()),
        catalog_(run_.catalog),
        names_(session.names()),
        database_(database) {}

  ShardObserver& OfShard(uint32_t /*shard*/) override { return *this; }
  bool IsSerial() const override { return true; }

  void OnSlices(const SliceRange& slices) override {
    for (size_t at = slices.first; at < slices.last; ++at) AddSlice(slices.track, slices.batch[at]);
  }

  void OnMessage(const MessageEnd& send, const MessageEnd& receive) override {
    AddMessage(&send, &receive);
  }

  void OnUnmatched(Side side, const MessageEnd& end) override {
    AddMessage(side == Side::kSend ? &end : nullptr, side == Side::kSend ? nullptr : &end);
  }

  // Returns the number of events.
  uint64_t Finish(const Summary& summary, const Dependencies& found,
                  const std::vector<std::string>& warnings) {
    for (uint32_t rank = 0; rank < run_.ranks.size(); ++rank) {
      if (!selection_.HasRank(RankAt(rank))) continue;
      const RankTrace& trace = run_.ranks[rank];
      ranks_.Add(RankAt(rank), trace.process.host, trace.process.pid, trace.finished);
      for (LaunchJoiner joiner(trace, context_); joiner.Next();)
        AddActivity(rank, joiner.activity());
      AddSamples(rank);
      AddStackSamples(rank);
    }
    for (const Dependencies::OfTrack& track : found.by_track) {
      for (const Wait& wait : track.waits.Forwards()) AddWait(wait);
    }
    AddNames(summary, warnings);
    return calls_.rows() + ranges_.rows() + kernels_.rows() + cuda_calls_.rows();
  }

 private:
  uint32_t RankAt(uint32_t index) const { return run_.ranks[index].process.rank; }
  bool Shows(uint32_t rank, int64_t begin_ns, int64_t end_ns) const {
    return selection_.HasRank(RankAt(rank)) && selection_.Overlaps(begin_ns, end_ns);
  }

  void AddSlice(uint32_t track, const Slice& slice) {
    const uint32_t rank = run_.tracks[track].rank;
    if (slice.kind == EventKind::kContinued || !Shows(rank, slice.begin_ns, slice.end_ns)) return;
    const uint32_t thread =
        run_.ranks[rank].threads[run_.tracks[track].thread.value_or(0)].os_thread_id;
    const auto add = [&](const Shape& shape, uint64_t count, std::optional<double> time_s) {
      calls_.Add(RankAt(rank), thread, catalog_.FunctionAt(shape.site), shape.site,
                 Seconds(slice.begin_ns),
                 time_s ? std::optional(Seconds(slice.end_ns)) : std::nullopt, time_s, count,
                 Unless(0U, shape.communicator), IfKnown(shape.peer),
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
    waits_.Add(RankAt(rank), NameOf(wait.kind), RankAt(run_.tracks[wait.cause].rank),
               Seconds(wait.begin_ns), Seconds(wait.until_ns));
  }

  void AddMessage(const MessageEnd* send, const MessageEnd* receive) {
    const auto shows = [&](const MessageEnd* end) {
      return end != nullptr &&
             Shows(run_.tracks[end->call.track].rank, end->HasTime() ? end->time_ns : kLongAgoNs,
                   end->HasTime() ? end->time_ns : kNeverNs);
    };
    if (!shows(send) && !shows(receive)) return;
    const auto time_s = [](const MessageEnd* end) {
      return end != nullptr && end->HasTime() ? std::optional(Seconds(end->time_ns)) : std::nullopt;
    };
    const auto site = [](const MessageEnd* end) {
      return Unless(0U, end != nullptr ? end->call.site : 0);
    };
    const MessageEnd& known =
        send != nullptr && (send->bytes != 0 || !time_s(receive)) ? *send : *receive;
    const Channel& channel = known.channel;
    messages_.Add(IfKnown(channel.from), IfKnown(channel.to), IfKnown(channel.tag), known.bytes,
                  channel.communicator, time_s(send), time_s(receive), site(send), site(receive),
                  send != nullptr && receive != nullptr);
  }

  void AddWork(uint32_t rank, const JoinedActivity& work) {
    const ActivityShape::Numbers& shape = work.shape;
    const bool moves = shape.kind == ActivityKind::kCopy || shape.kind == ActivityKind::kSet;
    std::vector<std::string_view> ranges;
    for (const OpenRanges::Range& range : work.Ranges())
      ranges.emplace_back(catalog_.text(range.name));
    std::set<std::string> functions;
    for (const NcclOperation& own : work.operations) functions.insert(NcclName(own.function));
    kernels_.Add(RankAt(rank), UuidText(run_.devices[shape.device].info.uuid), shape.stream,
                 NameOfWork(shape.kind), catalog_.text(work.name), Seconds(work.begin_ns),
                 Seconds(work.end_ns), Seconds(work.duration_ns),
                 Unless(kNoBytes, moves ? shape.bytes : kNoBytes),
                 work.call ? std::optional(Seconds(work.call->begin_ns)) : std::nullopt,
                 ranges.empty() ? "" : ranges.back(), fmt::format("{}", fmt::join(ranges, " > ")),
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
      AddWork(rank, activity);
    } else if (activity.IsCall()) {
      cuda_calls_.Add(RankAt(rank), shape.thread, name, begin_s, end_s, shape.result,
                      Seconds(activity.duration_ns), activity.count);
    } else if (shape.kind == ActivityKind::kRange || shape.kind == ActivityKind::kMark) {
      ranges_.Add(RankAt(rank), shape.thread, name, catalog_.text(activity.detail), begin_s,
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
      stack_samples_.Add(RankAt(rank), sample.shape.thread, Seconds(sample.begin_ns),
                         Seconds(sample.WeightNs()), frames.empty() ? "" : source.Function(),
                         source.file, Unless(0U, source.line), NameOf(sample.State()),
                         sample.State() == ThreadState::kIo ? catalog_.text(sample.name) : "");
    }
  }

  void AddSamples(uint32_t rank) {
    for (const Usage::Reading& reading : LoadUsage(run_.ranks[rank]).readings) {
      if (!selection_.Overlaps(reading.at_ns, reading.at_ns)) continue;
      samples_.Add(RankAt(rank), Seconds(reading.at_ns), reading.resident,
                   Seconds(static_cast<int64_t>(reading.cpu_ns)),
                   reading.minor_faults + reading.major_faults,
                   Unless(kNoReading, reading.group_used),
                   Unless(kNoReading, reading.host_available));
    }
    for (const GpuUsage::Reading& reading : LoadGpuUsage(run_.ranks[rank]).readings) {
      if (!selection_.Overlaps(reading.at_ns, reading.at_ns)) continue;
      const auto unless = [](uint16_t error, auto value) {
        return error == 0 ? std::optional(value) : std::nullopt;
      };
      gpu_samples_.Add(UuidText({reading.uuid.data(), reading.uuid.size()}), Seconds(reading.at_ns),
                       unless(reading.memory_error, reading.used),
                       unless(reading.busy_error, reading.busy_percent / 100.0),
                       unless(reading.power_error, reading.milliwatts / 1000.0));
    }
  }

  void AddNames(const Summary& summary, const std::vector<std::string>& texts) {
    const ProcessInfo& first = run_.ranks.front().process;
    database_
        .Create("run",
                "id TEXT, ranks INTEGER, command TEXT, start_unix_s REAL, complete INTEGER, "
                "lost_events INTEGER")
        .Add(run_.id, run_.world_size, fmt::format("{}", fmt::join(first.command, " ")),
             Seconds(static_cast<int64_t>(first.start_unix_ns)), summary.complete,
             summary.lost_events);
    Database::Table warnings = database_.Create("warnings", "text TEXT");
    for (std::string warning : texts) {
      std::ranges::replace(warning, '\n', ' ');
      warnings.Add(warning);
    }
    Database::Table sites = database_.Create(
        "sites",
        "id INTEGER PRIMARY KEY, name TEXT, function TEXT, file TEXT, line INTEGER, address TEXT");
    for (uint32_t site = 1; site < catalog_.sites().size(); ++site) {
      const Source source = names_.OfSite(site);
      sites.Add(site, catalog_.FunctionAt(site), source.function, source.file,
                Unless(0U, source.line), source.address);
    }
    Database::Table communicators =
        database_.Create("communicators", "id INTEGER PRIMARY KEY, name TEXT, size INTEGER");
    for (uint32_t id = 1; id < catalog_.communicators().size(); ++id)
      communicators.Add(id, NameOf(catalog_.communicator(id)), catalog_.communicator(id).size);
  }

  const Run& run_;
  const Selection& selection_;
  ReadContext context_;
  const Catalog& catalog_;
  SourceNames& names_;
  const Database& database_;

  Database::Table ranks_ = database_.Create(
      "ranks", "rank INTEGER PRIMARY KEY, host TEXT, pid INTEGER, finished INTEGER");
  Database::Table calls_ =
      database_.Create("calls",
                       "rank INTEGER, thread INTEGER, name TEXT, site INTEGER, begin_s REAL, end_s "
                       "REAL, time_s REAL, count INTEGER, "
                       "communicator INTEGER, peer INTEGER, tag INTEGER, bytes INTEGER");
  Database::Table messages_ =
      database_.Create("messages",
                       "sender INTEGER, receiver INTEGER, tag INTEGER, bytes INTEGER, communicator "
                       "INTEGER, sent_s REAL, received_s REAL, "
                       "send_site INTEGER, receive_site INTEGER, matched INTEGER");
  Database::Table waits_ = database_.Create(
      "waits", "rank INTEGER, kind TEXT, caused_by INTEGER, begin_s REAL, end_s REAL");
  Database::Table ranges_ = database_.Create("ranges",
                                             "rank INTEGER, thread INTEGER, name TEXT, domain "
                                             "TEXT, begin_s REAL, end_s REAL, is_mark INTEGER");
  Database::Table cuda_calls_ = database_.Create(
      "cuda_calls",
      "rank INTEGER, thread INTEGER, name TEXT, begin_s REAL, end_s REAL, result INTEGER, "
      "time_s REAL, count INTEGER");
  Database::Table kernels_ =
      database_.Create("kernels",
                       "rank INTEGER, gpu TEXT, stream INTEGER, kind TEXT, name TEXT, begin_s "
                       "REAL, end_s REAL, time_s REAL, bytes INTEGER, launched_s REAL, "
                       "op TEXT, ranges TEXT, communication TEXT, operation TEXT");
  Database::Table samples_ =
      database_.Create("samples",
                       "rank INTEGER, at_s REAL, rss_bytes INTEGER, cpu_s REAL, faults INTEGER, "
                       "cgroup_bytes INTEGER, host_available_bytes INTEGER");
  Database::Table gpu_samples_ = database_.Create(
      "gpu_samples", "gpu TEXT, at_s REAL, used_bytes INTEGER, utilisation REAL, power_w REAL");
  Database::Table stack_samples_ =
      database_.Create("stack_samples",
                       "rank INTEGER, thread INTEGER, at_s REAL, time_s REAL, function TEXT, file "
                       "TEXT, line INTEGER, state TEXT, io_file TEXT");
};

}  // namespace

Exported WriteSqlite(Session& session, const Selection& selection,
                     const std::filesystem::path& path) {
  File file = File::CreateOutput(path, "Name another file with --output.");
  const Database database(file.path());
  database.Execute(fmt::format("PRAGMA user_version = {}", kTablesVersion));
  Tables tables(session, selection, database);
  const Job job(session.run(), session.executor());
  std::optional<Dependencies> found;
  // The whole run, since a message may have only one end in the window.
  const Summary& summary = session
                               .Match(
                                   job, {}, {}, [&]() -> Reducer& { return tables; }, found)
                               .summary;
  const std::vector<std::string> warnings = WarningsOf(job.run, summary, session.FinishNames());
  job.executor.Begin("merging", job.run.ActivityBytes());
  const uint64_t events = tables.Finish(summary, *found, warnings);
  database.Commit();
  file.Publish(path);
  return {events, warnings};
}

}  // namespace libprof
