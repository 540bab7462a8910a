#include "merge/timeline/timeline.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "merge/base/error.h"
#include "merge/base/file.h"
#include "merge/base/formatter.h"
#include "merge/report/diagnostics.h"
#include "merge/timeline/file_writer.h"
#include "merge/timeline/memory_writer.h"
#include "merge/timeline/xprof_folder.h"
#include "merge/timeline/xprof_overview.h"
#include "proto/format.h"
#include "proto/planted_links.h"

namespace libprof {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kTimelineSuffix = kTimelineName.substr(kTimelineName.find('.'));
constexpr std::string_view kOutputRemedy = "Name another place with --output.";

// XProf cuts a host's name at some letters, and keeps others for itself.
std::string FileOfHost(std::string host) {
  constexpr size_t kMaxBytes = 200;
  std::ranges::replace_if(
      host, [](unsigned char letter) { return std::isalnum(letter) == 0 && letter != '-'; }, '_');
  return (host.empty() ? "_" : host.substr(0, kMaxBytes)) + std::string(kTimelineSuffix);
}

// XProf would show those of the other form too.
void RemoveOtherTimelines(const Run& run, const fs::path& folder,
                          const std::map<fs::path, std::vector<uint32_t>>& written) {
  std::set<fs::path> known{folder / kTimelineName};
  for (const RankTrace& rank : run.ranks) known.insert(folder / FileOfHost(rank.process.host));
  for (const fs::path& path : known) {
    if (!written.contains(path)) fs::remove(path);
  }
}

int64_t EndOfRun(const Run& run, const std::vector<ForeignProfile>& profiles, int64_t end_ns) {
  for (const RankTrace& rank : run.ranks) {
    if (!rank.activities.frames.empty()) end_ns = std::max(end_ns, rank.scale.Time(rank.end_ticks));
    if (rank.heartbeat) end_ns = std::max(end_ns, rank.scale.Time(rank.heartbeat->ticks));
  }
  for (const ForeignProfile& profile : profiles) end_ns = std::max(end_ns, profile.EndNs(run));
  return end_ns;
}

// If one begins before the run does, the run's time is made to count from there.
std::vector<ForeignProfile> JoinProfiles(Session& session, const std::vector<std::string>& places) {
  const Run& run = session.run();
  std::vector<std::string> warnings;
  std::vector<ForeignProfile> profiles =
      session.executor().OnLeader([&] { return FindProfiles(places, run, warnings); });
  for (std::string& warning : warnings) session.AddWarning(std::move(warning));
  int64_t begin_ns = 0;
  for (const ForeignProfile& profile : profiles)
    begin_ns = std::min(begin_ns, profile.RunNs(run.ranks[profile.rank], 0));
  session.MoveStartBack(-begin_ns);
  return profiles;
}

// Well under the finest that a file can be folded. It is needed before the run is read.
int64_t ShortestFoldNs(const Run& run, const Selection& selection, uint64_t max_events,
                       size_t ranks_in_file) {
  const int64_t end_ns = run.EndNs();
  const int64_t span_ns =
      std::min(selection.end_ns, end_ns) - std::clamp<int64_t>(selection.begin_ns, 0, end_ns);
  return std::max<int64_t>(
      TickScale::Clamp(static_cast<double>(span_ns) * static_cast<double>(ranks_in_file) /
                       static_cast<double>(max_events)),
      1);
}

void BeginStage(const Job& job) {
  job.executor.Begin("merging", job.run.ChunkBytes() + job.run.ActivityBytes());
}

// Writes files as finely as their limit allows.
class TimelineFitter {
 public:
  TimelineFitter(const TimelineSource& source, const TimelineFormat& format, uint64_t max_events,
                 Timeline& timeline)
      : source_(source),
        format_(format),
        arrows_(source.arrows),
        max_events_(max_events),
        timeline_(timeline),
        begin_ns_(std::max<int64_t>(source.selection.begin_ns, 0)),
        span_ns_(
            std::max<int64_t>(std::min(source.selection.end_ns, source.end_ns) - begin_ns_, 1)),
        run_warnings_(timeline.warnings) {}

  // Only the leader has a `file`.
  void Write(const std::vector<uint32_t>& ranks, File* file, const std::string& host) {
    const Tracks& tracks = source_.results.summary.analysis.tracks;
    uint64_t calls = 0;
    uint64_t rows = 1;
    for (const uint32_t rank : ranks) {
      calls += arrows_.SlicesOf(rank);
      rows += std::ranges::count_if(tracks.OfRank(rank),
                                    [&](uint32_t track) { return tracks[track].IsUsed(); }) +
              (source_.job.run.ranks[rank].activities.frames.empty() ? 0 : 1);
    }
    // In each such time a row has a block, or a long call and its wait.
    const double guess_ns = 3 * static_cast<double>(span_ns_) * static_cast<double>(rows) /
                            static_cast<double>(max_events_);
    const int64_t first_ns =
        std::min(std::max(TickScale::Clamp(guess_ns), arrows_.long_wait_ns()), span_ns_ + 1);
    for (int64_t fold_ns = calls <= max_events_ && arrows_.HasAll() ? 0 : first_ns;
         !Try(ranks, fold_ns, file, host); fold_ns = std::max(first_ns, 3 * fold_ns)) {
      if (fold_ns <= span_ns_) continue;
      source_.job.executor.processes().ReleaseWorkers();
      throw TimelineTooLarge();
    }
  }

  void Finish() {
    if (total_.folded != 0) timeline_.warnings.push_back(FoldingWarning(total_));
    timeline_.arrows = total_.fold_ns == 0 ? arrows_.arrows() : arrows_drawn_;
    if (over_limit_)
      timeline_.warnings.emplace_back(
          "it has too many rows to stay under --max-events. Choose fewer with --ranks.");
  }

  bool has_allocations() const { return has_allocations_; }

 private:
  bool Try(const std::vector<uint32_t>& ranks, int64_t fold_ns, File* file,
           const std::string& host) {
    const auto warnings = [&](const WrittenFile& written) {
      std::vector<std::string> all = run_warnings_;
      all.insert(all.end(), written.warnings.begin(), written.warnings.end());
      // The overview joins all files' warnings.
      if (timeline_.files == 0 && !source_.breakdown.empty())
        all.push_back(OverviewNote(source_.breakdown, written.devices != 0));
      if (written.folded != 0)
        all.push_back(FoldingWarning({fold_ns, max_events_, written.folded}));
      return all;
    };
    // Past the span there is nothing left to fold.
    const WrittenFile written =
        WriteTimelineFile(source_, {format_,
                                    ranks,
                                    {fold_ns, max_events_},
                                    fold_ns > span_ns_ ? ~uint64_t{0} : max_events_,
                                    file,
                                    host,
                                    warnings});
    if (!written.fits) {
      BeginStage(source_.job);
      return false;
    }
    ++timeline_.files;
    arrows_drawn_ += written.arrows;
    has_allocations_ = has_allocations_ || written.has_allocations;
    timeline_.ranks += ranks.size();
    timeline_.devices += written.devices;
    timeline_.events += written.events;
    total_ = {std::max(total_.fold_ns, fold_ns), max_events_, total_.folded + written.folded};
    over_limit_ = over_limit_ || (fold_ns > span_ns_ && written.events > max_events_);
    for (const std::string& warning : written.warnings) {
      if (std::ranges::count(timeline_.warnings, warning) == 0)
        timeline_.warnings.push_back(warning);
    }
    return true;
  }

  std::string FoldingWarning(const Detail& detail) const {
    const Run& run = source_.job.run;
    std::vector<uint32_t> ranks;
    double events = 1;
    for (uint32_t index = 0; index < run.ranks.size() && ranks.size() < 16; ++index) {
      if (!source_.selection.HasRank(run.ranks[index].process.rank)) continue;
      ranks.push_back(run.ranks[index].process.rank);
      events += static_cast<double>(arrows_.SlicesOf(index));
      for (const ActivitiesEntry& frame : run.ranks[index].activities.frames)
        events += static_cast<double>(frame.records);
    }
    // With room for marks and waits, and for a busy stretch.
    const double part = std::min(static_cast<double>(max_events_) / (8 * events), 1.0);
    const double middle_s =
        (static_cast<double>(begin_ns_) + static_cast<double>(span_ns_) / 2) / 1e9;
    const double half_s = part * static_cast<double>(span_ns_) / 2e9;
    const int digits = std::clamp(1 - static_cast<int>(std::floor(std::log10(half_s))), 0, 9);
    std::string list = Ranges(ranks);
    std::erase(list, ' ');
    return fmt::format(
        "to stay under {} (--max-events), {} events shorter than {} are folded into blocks, and "
        "only longer waits keep their arrows. {} lack those; `prof report` has them.\n"
        "For full detail, choose a part, as in: prof merge {} --window {:.{}f}:{:.{}f} --ranks {}",
        Count(max_events_, "event"), Count(detail.folded), Duration(detail.fold_ns),
        &format_ == &XprofFormat() ? "XProf's counts of ops, and its totals for GPUs,"
                                   : "The viewer's totals",
        Show(run.folder), middle_s - half_s, digits, middle_s + half_s, digits,
        ranks.back() - ranks[0] + 1 == ranks.size() ? list
                                                    : fmt::format("{}", fmt::join(ranks, ",")));
  }

  const TimelineSource& source_;
  const TimelineFormat& format_;
  const ArrowFinder& arrows_;
  const uint64_t max_events_;
  Timeline& timeline_;
  const int64_t begin_ns_;
  const int64_t span_ns_;
  const std::vector<std::string> run_warnings_;
  Detail total_;
  uint64_t arrows_drawn_ = 0;
  bool over_limit_ = false;
  bool has_allocations_ = false;
};

}  // namespace

fs::path TimelinePath(const fs::path& log_directory, const Run& run) {
  const fs::path folder = fs::path(kTimelinesFolder) / run.id;
  if (const std::optional<fs::path> link = FindPlantedLink(log_directory, folder)) {
    throw Error(
        fmt::format("{} is another user's link, so nothing is written there.\nName another place "
                    "with `prof merge --output`.",
                    Show(*link)));
  }
  return log_directory / folder / kTimelineName;
}

std::vector<fs::path> TimelinesOfHosts(const fs::path& path, const Run& run) {
  std::set<fs::path> named;
  for (const RankTrace& rank : run.ranks)
    named.insert(path.parent_path() / FileOfHost(rank.process.host));
  std::vector<fs::path> found;
  std::ranges::copy_if(named, std::back_inserter(found),
                       [](const fs::path& own) { return fs::exists(own); });
  return found;
}

Timeline WriteTimeline(Session& session, const TimelineOptions& options, const fs::path& path) {
  const Run& run = session.run();
  const Selection& selection = options.selection;
  const bool leads = session.executor().leads();
  const std::vector<ForeignProfile> profiles = JoinProfiles(session, options.other_profiles);
  const fs::path folder = fs::absolute(path).parent_path();
  std::map<fs::path, std::vector<uint32_t>> files;
  for (uint32_t index = 0; index < run.ranks.size(); ++index) {
    const ProcessInfo& process = run.ranks[index].process;
    if (selection.HasRank(process.rank))
      files[folder / (options.per_host ? fs::path(FileOfHost(process.host)) : path.filename())]
          .push_back(index);
  }
  if (leads) {
    selection.RequireRankOf(run);
    // Before the run is read, which can take long.
    File::CreateOutput(path, kOutputRemedy);
  }

  const Job job(run, session.executor());
  const uint64_t max_events = options.max_events.value_or(options.format->limits().usual_events);
  std::optional<ArrowFinder> arrows;
  std::optional<Dependencies> found;
  size_t fewest_ranks = run.ranks.size();
  for (const auto& [own_path, ranks] : files) fewest_ranks = std::min(fewest_ranks, ranks.size());
  const auto start = [&]() -> Reducer& {
    return arrows.emplace(job, selection, max_events / 2 * files.size(),
                          ShortestFoldNs(run, selection, max_events, fewest_ranks));
  };
  const Results& results =
      session.Match(job, options.analysis, {selection.begin_ns, selection.end_ns}, start, found);
  arrows->Finish();
  const Summary& summary = results.summary;
  const int64_t end_ns = EndOfRun(run, profiles, summary.calls_end_ns);
  if (leads) selection.RequireBeginBy(end_ns);
  std::vector<uint32_t> damaged;  // For `prof memory` to tell.
  const size_t points = MemoryWriter::PointsFor(files.begin()->second.size(), {});
  TimelineSource source{job,    profiles, selection,       results,
                        *found, *arrows,  session.names(), MeasureGpus(run, points, damaged),
                        end_ns};
  if (options.format->has_pages() && source.MarksSteps()) {
    std::vector<std::string> repeated;  // Each file warns of its own steps.
    source.breakdown = BreakDownSteps(
        source,
        StepsToShow(results.sequences, selection, options.format->limits().steps, "", repeated));
  }

  Timeline timeline{
      .profiles = profiles.size(),
      .unmatched = summary.messages.unmatched_sends + summary.messages.unmatched_receives,
      .warnings = WarningsOf(run, summary, session.FinishNames())};
  TimelineFitter fitter(source, *options.format, max_events, timeline);
  BeginStage(job);
  for (const auto& [own_path, ranks] : files) {
    if (!leads) {
      fitter.Write(ranks, nullptr, "");
      continue;
    }
    File file = File::CreateOutput(own_path, kOutputRemedy);
    const std::string name =
        options.per_host ? own_path.filename().string() : std::string(kTimelineName);
    fitter.Write(ranks, &file, name.substr(0, name.find('.')));
    if (timeline.files == 1 && options.format == &XprofFormat()) RemoveXprofCaches(folder);
    file.Publish(own_path);
  }
  fitter.Finish();
  if (!leads || path.filename() != kTimelineName) return timeline;
  RemoveOtherTimelines(run, folder, files);
  // What another profiler's steps and modules fill is for XProf to say.
  if (options.format->has_pages() && source.MarksSteps()) {
    std::vector<fs::path> paths;
    paths.reserve(files.size());
    for (const auto& [own_path, ranks] : files) paths.push_back(own_path);
    ListXprofPages(paths, {.overview = !source.breakdown.empty(),
                           .kernels = timeline.devices != 0,
                           .memory = fitter.has_allocations()});
  }
  return timeline;
}

}  // namespace libprof
