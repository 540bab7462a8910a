#include "merge/report/event_list.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <queue>

#include "merge/base/formatter.h"
#include "merge/model/names.h"
#include "merge/read/activity_reader.h"
#include "merge/read/thread_reader.h"
#include "merge/report/report_json.h"
#include "proto/text.h"

namespace libprof {
namespace {

constexpr size_t kBlockBytes = size_t{64} << 10;

// A thread's calls or, with no thread, a rank's activities.
struct Stream {
  const RankTrace* rank;
  const ThreadTrace* thread;
  std::unique_ptr<SliceReader> calls;  // These are held only while it is under way.
  std::unique_ptr<ActivityReader> activities;
  RunActivity activity;
};

class EventLister {
 public:
  EventLister(const Selection& selection, bool as_json, ReadContext& context, SourceNames& names)
      : selection_(selection), as_json_(as_json), context_(context), names_(names) {}

  // Lists what the stream is at, and moves it on. Returns when its next begins.
  std::optional<int64_t> Advance(Stream& stream) {
    if (stream.thread != nullptr) {
      if (stream.calls) {
        AddSlice(stream, stream.calls->slice());
      } else {
        stream.calls = std::make_unique<SliceReader>(*stream.rank, *stream.thread, context_);
      }
      if (stream.calls->Next()) return stream.calls->slice().begin_ns;
      stream.calls.reset();
      return std::nullopt;
    }
    if (stream.activities) {
      AddActivity(stream, stream.activity);
    } else {
      stream.activities = std::make_unique<ActivityReader>(*stream.rank, context_);
    }
    return stream.activities->Next(stream.activity) ? std::optional(stream.activity.begin_ns)
                                                    : std::nullopt;
  }

  std::string& text() { return text_; }

 private:
  static Json Head(const Stream& stream, int64_t begin_ns, int64_t ns, std::string_view name) {
    Json entry{{"begin_s", Seconds(begin_ns)},
               {"time_s", Seconds(ns)},
               {"rank", stream.rank->process.rank}};
    if (stream.thread != nullptr) entry["thread"] = stream.thread->index;
    entry["name"] = name;
    return entry;
  }

  Json OperationEntry(const Operation& operation) const {
    const Shape& shape = *operation.shape;
    Json entry = Json::object();
    if (IsAboutObject(shape)) return entry;
    const bool incoming = shape.action == Action::kReceive || shape.action == Action::kProbe ||
                          shape.action == Action::kRead;
    const char* way = incoming ? "from" : "to";
    if (shape.action == Action::kNone) way = "peer";
    if (shape.action == Action::kCollective) way = "root";
    if (shape.peer >= 0 || shape.peer == kAnyPeer)
      entry[way] = shape.peer >= 0 ? Json(shape.peer) : "any";
    if (shape.tag != kNoTag) entry["tag"] = shape.tag >= 0 ? Json(shape.tag) : "any";
    if (shape.bytes != kNoBytes) entry["bytes"] = shape.bytes;
    if (shape.communicator != 0)
      entry["on"] = NameOf(context_.catalog.communicator(shape.communicator));
    return entry;
  }

  void AddSlice(const Stream& stream, const Slice& slice) {
    const bool unfinished = slice.kind == EventKind::kUnfinished;
    if (!selection_.Overlaps(slice.begin_ns, unfinished ? kNeverNs : slice.end_ns)) return;
    for (const Polls& polls : slice.polls) {
      const uint32_t site = polls.shape->site;
      Json entry = Head(stream, slice.begin_ns, stream.rank->scale.Length(polls.ticks),
                        context_.catalog.FunctionAt(site));
      entry["calls"] = polls.calls;
      Add(std::move(entry), site);
    }
    if (slice.operations.empty() || slice.kind == EventKind::kContinued) return;
    const uint32_t site = slice.shape().site;
    Json entry = Head(stream, slice.begin_ns, slice.end_ns - slice.begin_ns,
                      context_.catalog.FunctionAt(site));
    if (unfinished) entry.update({{"time_s", nullptr}, {"time_unavailable", "unfinished"}});
    entry["steps"] = Json::array();
    for (const Operation& operation : slice.operations) {
      if (Json own = OperationEntry(operation); !own.empty())
        entry["steps"].push_back(std::move(own));
    }
    Add(std::move(entry), site);
  }

  void AddActivity(const Stream& stream, const RunActivity& activity) {
    const bool is_nccl = activity.shape.kind == ActivityKind::kNcclOperation;
    if ((!activity.IsCall() && !is_nccl) ||
        !selection_.Overlaps(activity.begin_ns, activity.end_ns)) {
      return;
    }
    Json entry = Head(stream, activity.begin_ns, activity.duration_ns,
                      is_nccl ? NcclName(static_cast<NcclFunction>(activity.shape.variant))
                              : context_.catalog.text(activity.name));
    if (activity.count != 1) entry["calls"] = activity.count;
    if (activity.count != 1 && activity.shape.result == 0) entry["found"] = true;
    if (is_nccl) entry["steps"] = Json::array({{{"bytes", activity.shape.bytes}}});
    Add(std::move(entry), 0);
  }

  void Add(Json entry, uint32_t site) {
    if (site != 0) entry["where"] = names_.OfSite(site).Line();
    text_ += as_json_ ? Dump(entry, true) : Line(entry);
  }

  static std::string Line(const Json& entry) {
    std::vector<std::string> details;
    if (entry.contains("calls"))
      details.push_back(Count(entry["calls"], "poll") +
                        (entry.contains("found") ? "" : " that found nothing"));
    for (const Json& step : entry.value("steps", Json::array())) {
      std::vector<std::string> words;
      for (const auto& [key, value] : step.items()) {
        words.push_back(key == "bytes"
                            ? Size(value)
                            : key + " " +
                                  (value.is_string() ? value.get<std::string>() : value.dump()));
      }
      details.push_back(fmt::format("{}", fmt::join(words, ", ")));
    }
    const Json& time = entry["time_s"];
    const uint32_t thread = entry.value("thread", 0);
    std::string line = fmt::format(
        "{:>14.9f}  {:>10}  {:>7}  {:<16}  {:<20}  {}", entry["begin_s"].get<double>(),
        time.is_null() ? "unfinished" : Duration(std::llround(time.get<double>() * 1e9)),
        entry["rank"].dump() + (thread != 0 ? fmt::format(".{}", thread) : ""),
        entry["name"].get<std::string>(), entry.value("where", ""), fmt::join(details, "; "));
    line.erase(line.find_last_not_of(' ') + 1);
    return Printable(line) + "\n";
  }

  const Selection& selection_;
  const bool as_json_;
  ReadContext& context_;
  SourceNames& names_;
  std::string text_;
};

}  // namespace

void ListEvents(const Run& run, const Selection& selection, bool as_json, ReadContext& context,
                SourceNames& names, const std::function<void(std::string_view)>& print) {
  selection.RequireRankOf(run);
  std::vector<Stream> streams;
  using Turn = std::pair<int64_t, size_t>;
  std::priority_queue<Turn, std::vector<Turn>, std::greater<>> turns;
  int64_t end_ns = 0;
  for (const RankTrace& rank : run.ranks) {
    end_ns = std::max(end_ns, rank.finished ? rank.scale.Time(rank.end_ticks) : kNeverNs);
    if (!selection.HasRank(rank.process.rank)) continue;
    for (const ThreadTrace& thread : rank.threads) {
      turns.emplace(rank.scale.Time(thread.chunks.front().begin_ticks), streams.size());
      streams.push_back({&rank, &thread});
    }
    turns.emplace(kLongAgoNs, streams.size());
    streams.push_back({&rank, nullptr});
  }
  selection.RequireBeginBy(end_ns);
  EventLister lister(selection, as_json, context, names);
  if (!as_json) {
    lister.text() = fmt::format("{:>14}  {:>10}  {:>7}  {:<16}  {:<20}  {}\n", "begin (s)", "time",
                                "rank", "function", "site", "details");
  }
  while (!turns.empty() && turns.top().first <= selection.end_ns) {
    const size_t at = turns.top().second;
    turns.pop();
    if (const std::optional<int64_t> next_ns = lister.Advance(streams[at]))
      turns.emplace(*next_ns, at);
    if (lister.text().size() >= kBlockBytes) print(std::exchange(lister.text(), {}));
  }
  print(lister.text());
}

}  // namespace libprof
