#include "merge/export/otf2_activities.h"

#include <fmt/format.h>

#include "merge/read/activity_reader.h"
#include "merge/report/thread_formatter.h"
#include "merge/symbols/sampled_frames.h"
#include "merge/timeline/rows.h"
#include "merge/timeline/sample_extents.h"

namespace libprof {
namespace {

// Threads keep the numbers that they have in MPI, and the others follow as they appear.
class Otf2ThreadNames {
 public:
  explicit Otf2ThreadNames(const RankTrace& rank) : main_(rank.process.pid) {
    for (const ThreadTrace& thread : rank.threads) {
      numbers_.emplace(thread.os_thread_id, thread.index);
      next_ = std::max(next_, thread.index + 1);
    }
    if (rank.threads.empty()) numbers_.emplace(main_, next_++);
  }

  // The kind comes first, since viewers cut long names. CUPTI gives some records no thread.
  std::string Row(std::string_view kind, uint32_t thread) {
    const auto [entry, added] = numbers_.try_emplace(thread != 0 ? thread : main_, next_);
    if (added) ++next_;
    return fmt::format("{} on thread {}", kind, entry->second);
  }

 private:
  const uint32_t main_;
  std::map<uint32_t, uint32_t> numbers_;
  uint32_t next_ = 0;
};

class Otf2ActivityWriter {
 public:
  Otf2ActivityWriter(const Otf2Rank& rank, Otf2ThreadNames& threads, Otf2Archive& archive)
      : rank_(rank), catalog_(rank.run.catalog), threads_(threads), archive_(archive) {}

  void Add(const RunActivity& activity) {
    if (!rank_.selection.Overlaps(activity.begin_ns, activity.end_ns)) return;
    const ActivityShape::Numbers& shape = activity.shape;
    const auto on_thread = [&](std::string_view kind, OTF2_RegionRef region) {
      Place(threads_.Row(kind, shape.thread), region, activity);
    };
    if (activity.IsWork()) {
      const std::string gpu = UuidText(rank_.run.devices[shape.device].info.uuid).substr(0, 12);
      Place(fmt::format("stream {} on {}", shape.stream, gpu), Named(activity, OTF2_PARADIGM_CUDA),
            activity);
    } else if (activity.IsCall()) {
      on_thread("CUDA", Named(activity, OTF2_PARADIGM_CUDA));
    } else if (shape.kind == ActivityKind::kRange) {
      on_thread(DomainLabel(catalog_.text(activity.detail)), Named(activity, OTF2_PARADIGM_USER));
    } else if (shape.kind == ActivityKind::kParallelRegion) {
      on_thread(activity.value != 0 ? "OpenMP totals" : "OpenMP", Parallel(activity.stack));
    } else if (shape.kind == ActivityKind::kParallelWork) {
      on_thread("OpenMP", archive_.Region("work", OTF2_PARADIGM_OPENMP, OTF2_REGION_ROLE_CODE));
    }
  }

 private:
  OTF2_RegionRef Named(const RunActivity& activity, OTF2_Paradigm paradigm) {
    std::string name = catalog_.text(activity.name);
    if (name.empty()) name = activity.IsWork() ? NameOfWork(activity.shape.kind) : "(no name)";
    if (activity.count != 1) name += " (polls)";
    if (activity.unfinished) name += " (unfinished)";
    return archive_.Region(name, paradigm);
  }

  OTF2_RegionRef Parallel(uint32_t stack) {
    const auto [entry, added] = parallel_.try_emplace(stack);
    if (added)
      entry->second = archive_.Region("parallel " + RegionSource(stack, rank_.names).Text(),
                                      OTF2_PARADIGM_OPENMP, OTF2_REGION_ROLE_PARALLEL);
    return entry->second;
  }

  // One that would straddle another goes on a further row of the same name.
  void Place(const std::string& row, OTF2_RegionRef region, const RunActivity& activity) {
    constexpr size_t kMaxLevels = 64;
    std::vector<Otf2Location*>& levels = rows_[row];
    auto level = std::ranges::find_if(levels, [&](const Otf2Location* own) {
      return own->Fits(activity.begin_ns, activity.end_ns);
    });
    if (level == levels.end())
      level = levels.size() < kMaxLevels
                  ? levels.insert(level, &archive_.AddLocation(rank_.trace.process.rank, row,
                                                               activity.IsWork()))
                  : level - 1;
    (*level)->Enter(region, activity.begin_ns, activity.end_ns);
  }

  const Otf2Rank& rank_;
  const Catalog& catalog_;
  Otf2ThreadNames& threads_;
  Otf2Archive& archive_;
  std::map<std::string, std::vector<Otf2Location*>> rows_;
  std::map<uint32_t, OTF2_RegionRef> parallel_;  // By stack.
};

// Writes samples as visits, since few readers show OTF2's own records of samples.
class Otf2SampleWriter {
 public:
  Otf2SampleWriter(const Otf2Rank& rank, Otf2ThreadNames& threads, Otf2Archive& archive)
      : rank_(rank), names_(threads), archive_(archive) {}

  void Write() {
    std::map<uint32_t, uint64_t> awake;
    ForEachSample([&](const RunActivity& sample) {
      if (sample.State() != ThreadState::kBlocked && sample.State() != ThreadState::kEnded)
        ++awake[sample.shape.thread];
    });
    ForEachSample([&](const RunActivity& sample) {
      if (GetsRowOfSamples(rank_.trace, sample.shape.thread, awake[sample.shape.thread]))
        Add(sample);
    });
    while (!threads_.empty()) End(threads_.begin()->first);
  }

 private:
  struct Thread {
    RunActivity last;  // It is written once the next is known.
    SampleExtents extents;
    int64_t written_ns = 0;
    Otf2Location* functions = nullptr;
    Otf2Location* files = nullptr;
  };

  void ForEachSample(const std::function<void(const RunActivity&)>& visit) {
    ActivityReader reader(rank_.trace, rank_.context, ActivityReader::Part::kSamples);
    for (RunActivity sample; reader.Next(sample);) {
      if (!sample.IsOfUnreachedThreads() && sample.State() != ThreadState::kUnknown) visit(sample);
    }
  }

  void Add(const RunActivity& sample) {
    if (sample.State() == ThreadState::kEnded) return End(sample.shape.thread);
    Thread& thread =
        threads_.try_emplace(sample.shape.thread, Thread{sample, SampleExtents(sample.begin_ns)})
            .first->second;
    WriteLast(thread, sample.begin_ns);
    thread.last = sample;
  }

  void End(uint32_t id) {
    auto node = threads_.extract(id);
    if (node.empty()) return;
    Thread& thread = node.mapped();
    WriteLast(thread, thread.last.begin_ns);
    for (Otf2Location* row : {thread.functions, thread.files}) {
      if (row == nullptr) continue;
      row->SetStack({}, thread.written_ns);
      archive_.CloseLocation(*row);
    }
  }

  void WriteLast(Thread& thread, int64_t next_sample_ns) {
    const Interval extent = thread.extents.Next(thread.last.begin_ns, next_sample_ns);
    if (extent.end_ns <= extent.begin_ns ||
        !rank_.selection.Overlaps(extent.begin_ns, extent.end_ns))
      return;
    const RunActivity& sample = thread.last;
    const auto show = [&](Otf2Location*& row, std::string_view kind,
                          std::span<const OTF2_RegionRef> regions) {
      if (row == nullptr && !regions.empty())
        row = &archive_.AddLocation(rank_.trace.process.rank, names_.Row(kind, sample.shape.thread),
                                    false);
      if (row != nullptr) row->SetStack(regions, extent.begin_ns);
    };
    show(thread.functions, "functions", RegionsOf(sample));
    std::vector<OTF2_RegionRef> file;
    if (sample.State() == ThreadState::kIo)
      file.push_back(archive_.Region(rank_.run.catalog.text(sample.name), OTF2_PARADIGM_SAMPLING,
                                     OTF2_REGION_ROLE_FILE_IO));
    show(thread.files, "I/O", file);
    thread.written_ns = extent.end_ns;
  }

  // Outermost first. Readers add visits up by name, and would count a sampled MPI_Send twice.
  std::vector<OTF2_RegionRef> RegionsOf(const RunActivity& sample) {
    const auto [known, added] = stacks_.try_emplace(sample.stack);
    if (added) {
      for (const Source& frame : ShownFrames(sample.stack, rank_.names))
        known->second.push_back(
            archive_.Region(frame.Function() + " (sampled)", OTF2_PARADIGM_SAMPLING));
      std::ranges::reverse(known->second);
    }
    std::vector<OTF2_RegionRef> regions = known->second;
    if (regions.empty() || sample.State() != ThreadState::kRunning)
      regions.push_back(archive_.Region(fmt::format("({})", NameOf(sample.State())),
                                        OTF2_PARADIGM_SAMPLING, OTF2_REGION_ROLE_ARTIFICIAL));
    return regions;
  }

  const Otf2Rank& rank_;
  Otf2ThreadNames& names_;
  Otf2Archive& archive_;
  std::map<uint32_t, Thread> threads_;
  std::unordered_map<uint32_t, std::vector<OTF2_RegionRef>> stacks_;
};

}  // namespace

void AddOtf2Activities(const Otf2Rank& rank, Otf2Archive& archive) {
  Otf2ThreadNames threads(rank.trace);
  Otf2ActivityWriter writer(rank, threads, archive);
  ActivityReader reader(rank.trace, rank.context);
  for (RunActivity activity; reader.Next(activity);) writer.Add(activity);
  archive.CloseLocations();
  Otf2SampleWriter(rank, threads, archive).Write();
}

}  // namespace libprof
