#include "merge/model/names.h"
#include "merge/read/usage_file.h"
#include "merge/report/report_json.h"
#include "merge/report/status.h"
#include "merge/report/status_formatter.h"
#include "merge/report/thread_formatter.h"
#include "merge/symbols/sampled_frames.h"

namespace libprof {
namespace {

constexpr int kStatusSchema = 1;

Json Argument(int32_t value, int32_t any) {
  if (value == any) return "any";
  return value >= 0 ? Json(value) : Json();
}

Json Entry(const OpenOperation& operation, const Catalog& catalog) {
  const Shape& shape = operation.shape;
  Json entry{
      {"name", catalog.FunctionAt(shape.site)},
      {"peer", Argument(shape.peer, kAnyPeer)},
      {"tag", Argument(shape.tag, kAnyTag)},
      {"communicator",
       shape.communicator != 0 ? Json(NameOf(catalog.communicator(shape.communicator))) : Json()}};
  if (!catalog.InfoAt(shape.site).is_of_torch) return entry;
  if (operation.number && shape.action == Action::kCollective) entry["number"] = *operation.number;
  if (shape.bytes != kNoBytes) entry["bytes"] = shape.bytes;
  if (const uint32_t type = catalog.site(shape.site).datatype; type != 0)
    entry["datatype"] = catalog.text(type);
  return entry;
}

Json OpenCall(const ThreadStatus& thread, const Catalog& catalog, SourceNames& names) {
  const bool awaits_one = catalog.site(thread.call.shape.site).awaits && thread.pending.size() == 1;
  Json entry = Entry(awaits_one ? thread.pending.front() : thread.call, catalog);
  AddSource(names.OfSite(thread.call.shape.site), entry);
  entry["thread"] = thread.thread;
  entry["time_s"] = Seconds(thread.for_ns);
  entry["polling"] = thread.place == ThreadStatus::Place::kPolling;
  entry["pending"] = Json::array();
  for (const OpenOperation& operation : thread.pending) {
    Json request = Entry(operation, catalog);
    request["direction"] = operation.IsReceive()                     ? Json("receive")
                           : operation.shape.action == Action::kSend ? Json("send")
                                                                     : Json();
    AddSource(names.OfSite(operation.shape.site), request);
    request["matched"] = operation.has_partner;
    entry["pending"].push_back(std::move(request));
  }
  entry["pending_exact"] = !thread.is_superset && !thread.has_unknown;
  return entry;
}

Json OpenCall(const NcclWait& wait) {
  const NcclOperation& operation = wait.operation;
  return {{"name", NameOf(operation)},
          {"peer", operation.peer_plus_one != 0 ? Json(operation.peer_plus_one - 1) : Json()},
          {"tag", nullptr},
          {"communicator", fmt::format("{:016x}", operation.communicator)},
          {"time_s", Seconds(wait.for_ns)}};
}

Json StackEntry(const ThreadStack& stack, const Catalog& catalog, SourceNames& names) {
  Json entry{{"thread", stack.thread},
             {"os_thread", stack.os_thread},
             {"state", NameOf(stack.state)},
             {"age_s", Seconds(stack.age_ns)}};
  if (stack.state == ThreadState::kIo) entry["file"] = catalog.text(stack.name);
  entry["frames"] = List(ShownFrames(stack.stack, names), [](const Source& source) {
    Json frame;
    AddSource(source, frame);
    if (source.function.empty()) frame["function"] = source.Function();
    return frame;
  });
  if (stack.stack == 0)
    entry["frames_unavailable"] =
        WhyNoStack(stack.state != ThreadState::kIo ? catalog.text(stack.name) : "");
  return entry;
}

Json RankStatusEntry(const RankTrace& trace, const RankStatus& rank, const Catalog& catalog,
                     SourceNames& names) {
  Json entry{{"rank", rank.rank},           {"state", NameOf(rank.liveness.state)},
             {"host", trace.process.host},  {"pid", trace.process.pid},
             {"open_calls", Json::array()}, {"outside", Json::array()}};
  if (trace.child_of) entry["child_of"] = *trace.child_of;
  const Usage usage = LoadUsage(trace, kLatestReadings);
  entry["rss_bytes"] = usage.readings.empty() ? Json() : Json(usage.readings.back().resident);
  if (usage.readings.empty()) entry["rss_unavailable"] = usage.unavailable;
  if (rank.liveness.exit_status) entry["exit_status"] = *rank.liveness.exit_status;
  if (rank.liveness.presumed) entry["presumed"] = true;
  if (!rank.is_known) entry["open_calls_unavailable"] = "its buffers are missing or damaged";
  for (const ThreadStatus& thread : rank.threads) {
    const uint32_t site = thread.call.shape.site;
    if (thread.Waits()) {
      entry["open_calls"].push_back(OpenCall(thread, catalog, names));
    } else if (site != 0) {
      entry["outside"].push_back({{"thread", thread.thread},
                                  {"last_call", catalog.FunctionAt(site)},
                                  {"time_s", Seconds(thread.for_ns)}});
      AddSource(names.OfSite(site), entry["outside"].back());
    }
  }
  if (rank.nccl) entry["open_calls"].push_back(OpenCall(*rank.nccl));
  entry["stacks"] = List(
      rank.stacks, [&](const ThreadStack& stack) { return StackEntry(stack, catalog, names); });
  if (rank.stacks.empty() && !trace.finished)
    entry["stacks_unavailable"] = WhyNoSamples(catalog.text(rank.why_unsampled));
  entry["open_ranges"] = List(rank.ranges, [&](const OpenRange& range) {
    return Json{{"name", catalog.text(range.name)}, {"time_s", Seconds(range.for_ns)}};
  });
  if (!trace.activities.TracesGpu()) return entry;
  entry["gpu_work"] = List(rank.gpu, [](const GpuWait& wait) {
    Json work = UnfinishedEntry(wait.work);
    work["time_s"] = Seconds(wait.for_ns);
    return work;
  });
  return entry;
}

}  // namespace

std::string JsonStatus(const Run& run, const Status& status, const Catalog& catalog,
                       SourceNames& names, bool on_one_line) {
  constexpr auto kKinds =
      std::to_array<std::string_view>({"deadlock", "possible_deadlock", "stopped", "order",
                                       "near_miss", "ended", "absent", "slow"});
  const StatusFormatter formatter(run, status, catalog, names);
  const Freshness freshness = FreshnessOf(run, status);
  const std::vector<uint32_t> deadlocked = status.Deadlocked();
  Json json{{"schema", kStatusSchema},
            {"run",
             {{"id", run.id},
              {"ranks", run.world_size},
              {"missing_ranks", run.missing_ranks},
              {"unlisted_ranks", run.unlisted_ranks},
              {"warnings", run.warnings}}},
            {"age_s", freshness.age_ns ? Json(Seconds(*freshness.age_ns)) : Json()},
            {"ranks", Json::array()},
            {"deadlock", deadlocked.empty() ? Json() : Json(deadlocked)},
            {"findings", Json::array()}};
  if (!freshness.age_ns) json["age_unavailable"] = "no rank is running";
  if (freshness.flush_ns != 0) json["flush_s"] = Seconds(freshness.flush_ns);
  for (size_t at = 0; at < run.ranks.size(); ++at) {
    json["ranks"].push_back(RankStatusEntry(run.ranks[at], status.ranks[at], catalog, names));
  }
  for (const Diagnosis& finding : status.findings) {
    json["findings"].push_back({{"kind", kKinds.at(static_cast<size_t>(finding.kind))},
                                {"ranks", finding.ranks},
                                {"waiting", finding.waiting},
                                {"text", formatter.Of(finding)}});
  }
  return Dump(json, on_one_line);
}

}  // namespace libprof
