#include <fmt/format.h>

#include "merge/base/error.h"
#include "merge/base/file.h"
#include "merge/export/exports.h"
#include "merge/export/otf2_activities.h"
#include "merge/export/otf2_archive.h"
#include "merge/model/edges.h"
#include "merge/read/thread_reader.h"
#include "merge/report/diagnostics.h"
#include "merge/timeline/arrows.h"
#include "merge/timeline/gap_formatter.h"

namespace libprof {
namespace {

namespace fs = std::filesystem;

struct Otf2Collective {
  CollectiveKind kind;
  OTF2_CollectiveOp operation;
  OTF2_RegionRole role;
};
constexpr auto kCollectiveKinds = std::to_array<Otf2Collective>({
    {CollectiveKind::kBarrier, OTF2_COLLECTIVE_OP_BARRIER, OTF2_REGION_ROLE_BARRIER},
    {CollectiveKind::kBcast, OTF2_COLLECTIVE_OP_BCAST, OTF2_REGION_ROLE_COLL_ONE2ALL},
    {CollectiveKind::kScatter, OTF2_COLLECTIVE_OP_SCATTER, OTF2_REGION_ROLE_COLL_ONE2ALL},
    {CollectiveKind::kScatterv, OTF2_COLLECTIVE_OP_SCATTERV, OTF2_REGION_ROLE_COLL_ONE2ALL},
    {CollectiveKind::kGather, OTF2_COLLECTIVE_OP_GATHER, OTF2_REGION_ROLE_COLL_ALL2ONE},
    {CollectiveKind::kGatherv, OTF2_COLLECTIVE_OP_GATHERV, OTF2_REGION_ROLE_COLL_ALL2ONE},
    {CollectiveKind::kReduce, OTF2_COLLECTIVE_OP_REDUCE, OTF2_REGION_ROLE_COLL_ALL2ONE},
    {CollectiveKind::kAllgather, OTF2_COLLECTIVE_OP_ALLGATHER, OTF2_REGION_ROLE_COLL_ALL2ALL},
    {CollectiveKind::kAllgatherv, OTF2_COLLECTIVE_OP_ALLGATHERV, OTF2_REGION_ROLE_COLL_ALL2ALL},
    {CollectiveKind::kAlltoall, OTF2_COLLECTIVE_OP_ALLTOALL, OTF2_REGION_ROLE_COLL_ALL2ALL},
    {CollectiveKind::kAlltoallv, OTF2_COLLECTIVE_OP_ALLTOALLV, OTF2_REGION_ROLE_COLL_ALL2ALL},
    {CollectiveKind::kAlltoallw, OTF2_COLLECTIVE_OP_ALLTOALLW, OTF2_REGION_ROLE_COLL_ALL2ALL},
    {CollectiveKind::kAllreduce, OTF2_COLLECTIVE_OP_ALLREDUCE, OTF2_REGION_ROLE_COLL_ALL2ALL},
    {CollectiveKind::kReduceScatter, OTF2_COLLECTIVE_OP_REDUCE_SCATTER,
     OTF2_REGION_ROLE_COLL_ALL2ALL},
    {CollectiveKind::kReduceScatterBlock, OTF2_COLLECTIVE_OP_REDUCE_SCATTER_BLOCK,
     OTF2_REGION_ROLE_COLL_ALL2ALL},
    {CollectiveKind::kScan, OTF2_COLLECTIVE_OP_SCAN, OTF2_REGION_ROLE_COLL_OTHER},
    {CollectiveKind::kExscan, OTF2_COLLECTIVE_OP_EXSCAN, OTF2_REGION_ROLE_COLL_OTHER},
});

// Null for a function that OTF2 has no operation for.
const Otf2Collective* CollectiveOf(const FunctionInfo& function) {
  const auto* found =
      std::ranges::find(kCollectiveKinds, function.collective, &Otf2Collective::kind);
  return found != kCollectiveKinds.end() ? found : nullptr;
}

// Writes the MPI calls, with a location for each thread.
class Otf2CallWriter {
 public:
  Otf2CallWriter(const Selection& selection, ReadContext& context, Otf2Archive& archive)
      : selection_(selection), context_(context), catalog_(context.catalog), archive_(archive) {}

  // With `arrows`, only the messages that have one get records.
  void AddRank(const Run& run, uint32_t index, const std::optional<ArrowFinder>& arrows) {
    const RankTrace& rank = run.ranks[index];
    rank_ = rank.process.rank;
    for (uint32_t at = 0; at < rank.threads.size(); ++at) {
      const ThreadTrace& thread = rank.threads[at];
      if (arrows) flows_ = arrows->FlowsOf(run.tracks.OfThread(index, at)).Forwards();
      row_ = &archive_.AddLocation(rank_, fmt::format("thread {}", thread.index), false);
      const int64_t start_ns = rank.scale.Time(rank.process.start.ticks);
      for (SliceReader reader(rank, thread, context_); reader.Next();) {
        if (const std::optional<Interval> gap = reader.GapBefore(start_ns)) AddGap(*gap);
        AddSlice(rank, reader.slice());
      }
      archive_.CloseLocations();
    }
    if (rank.threads.empty()) archive_.AddLocation(rank_, "thread 0", false);
  }

 private:
  struct Function {
    OTF2_RegionRef region = 0;
    const Otf2Collective* collective = nullptr;
  };

  const Function& FunctionAt(uint32_t site) {
    const auto [entry, added] = functions_.try_emplace(catalog_.site(site).function);
    if (!added) return entry->second;
    const std::string& name = catalog_.FunctionAt(site);
    const Otf2Collective* collective = CollectiveOf(catalog_.InfoAt(site));
    const bool is_message = IsMessage(catalog_.RoleAt(site));
    const OTF2_RegionRole other =
        is_message ? OTF2_REGION_ROLE_POINT2POINT : OTF2_REGION_ROLE_FUNCTION;
    return entry->second = {archive_.Region(name, OTF2_PARADIGM_MPI,
                                            collective != nullptr ? collective->role : other),
                            collective};
  }

  void AddGap(const Interval& gap) {
    if (!selection_.Overlaps(gap.begin_ns, gap.end_ns)) return;
    row_->Enter(archive_.Region(std::string(kGapName), OTF2_PARADIGM_MEASUREMENT_SYSTEM,
                                OTF2_REGION_ROLE_ARTIFICIAL),
                gap.begin_ns, gap.end_ns);
  }

  OTF2_RegionRef RegionOf(const Slice& call) {
    const uint32_t site = call.shape().site;
    return call.kind == EventKind::kUnfinished
               ? archive_.Region(catalog_.FunctionAt(site) + " (unfinished)", OTF2_PARADIGM_MPI)
               : FunctionAt(site).region;
  }

  void AddSlice(const RankTrace& rank, const Slice& slice) {
    const int64_t end_ns =
        slice.kind == EventKind::kUnfinished ? rank.scale.Time(rank.end_ticks) : slice.end_ns;
    if (!selection_.Overlaps(slice.begin_ns, end_ns)) return;
    int64_t at_ns = slice.begin_ns;
    for (const Polls& polls : slice.polls) {
      const int64_t begin_ns =
          std::exchange(at_ns, std::min(at_ns + rank.scale.Length(polls.ticks), end_ns));
      row_->Enter(FunctionAt(polls.shape->site).region, begin_ns, at_ns);
    }
    if (slice.operations.empty()) return;
    // One that ran callbacks comes after their calls, and is shown so.
    row_->LeaveUntil(slice.kind == EventKind::kContinued ? kLongAgoNs : kNeverNs);
    if (slice.kind != EventKind::kContinued) row_->Enter(RegionOf(slice), slice.begin_ns, end_ns);
    is_paired_.clear();
    for (size_t at = 0; at < slice.operations.size(); ++at) {
      is_paired_.push_back(IsPaired(slice.position + at));
      AddOperation(slice.operations[at], is_paired_[at], false, slice.begin_ns);
    }
    for (size_t at = 0; at < slice.operations.size(); ++at)
      AddOperation(slice.operations[at], is_paired_[at], true, end_ns);
  }

  // Positions must rise from one call to the next.
  bool IsPaired(uint64_t position) {
    if (!flows_) return true;
    const Flow* flow = NextFlow(*flows_, position);
    return flow != nullptr && flow->position == position;
  }

  void AddOperation(const Operation& operation, bool is_paired, bool at_end, int64_t ns) {
    if (operation.stage == Operation::Stage::kUnfinished || operation.shape->communicator == 0)
      return;
    if (operation.shape->action == Action::kCollective)
      AddCollective(operation, at_end, row_->At(ns));
    if (operation.shape->action == Action::kSend || operation.shape->action == Action::kReceive)
      AddMessage(operation, is_paired, at_end, row_->At(ns));
  }

  void AddMessage(const Operation& operation, bool is_paired, bool at_end, OTF2_TimeStamp time) {
    const Shape& shape = *operation.shape;
    const bool sends = shape.action == Action::kSend;
    const bool posts = operation.stage == Operation::Stage::kPosted;
    const bool ends = operation.stage == Operation::Stage::kCompleted || (!sends && !posts);
    if (at_end != ends || (shape.peer < 0 && shape.peer != kAnyPeer)) return;
    OTF2_EvtWriter* writer = row_->writer();
    if (posts && !sends)
      return CheckOtf2(OTF2_EvtWriter_MpiIrecvRequest(writer, nullptr, time, operation.request));
    if (ends && (operation.outcome == Outcome::kCancelled || shape.peer < 0)) {
      if (operation.request != 0)
        CheckOtf2(OTF2_EvtWriter_MpiRequestCancelled(writer, nullptr, time, operation.request));
      return;
    }
    if (ends && sends)
      return CheckOtf2(OTF2_EvtWriter_MpiIsendComplete(writer, nullptr, time, operation.request));
    if (!is_paired) return;
    const auto peer = static_cast<uint32_t>(shape.peer);
    archive_.Communicator(shape.communicator, peer);
    const OTF2_CommRef communicator = archive_.Communicator(shape.communicator, rank_);
    const auto tag = static_cast<uint32_t>(std::max(shape.tag, 0));
    const uint64_t bytes = shape.bytes != kNoBytes ? shape.bytes : 0;
    if (operation.stage == Operation::Stage::kWhole)
      return CheckOtf2((sends ? OTF2_EvtWriter_MpiSend : OTF2_EvtWriter_MpiRecv)(
          writer, nullptr, time, peer, communicator, tag, bytes));
    CheckOtf2((sends ? OTF2_EvtWriter_MpiIsend : OTF2_EvtWriter_MpiIrecv)(
        writer, nullptr, time, peer, communicator, tag, bytes, operation.request));
  }

  void AddCollective(const Operation& operation, bool at_end, OTF2_TimeStamp time) {
    const Shape& shape = *operation.shape;
    const Otf2Collective* kind = FunctionAt(shape.site).collective;
    // One that MPI_Start runs has a communicator of its own, which the call that planned it made.
    if (kind == nullptr)
      kind = CollectiveOf(InfoOf(catalog_.communicator(shape.communicator).origin));
    if (kind == nullptr || (operation.stage != Operation::Stage::kWhole &&
                            at_end != (operation.stage == Operation::Stage::kCompleted)))
      return;
    OTF2_EvtWriter* writer = row_->writer();
    if (!at_end) {
      return CheckOtf2(operation.stage == Operation::Stage::kWhole
                           ? OTF2_EvtWriter_MpiCollectiveBegin(writer, nullptr, time)
                           : OTF2_EvtWriter_NonBlockingCollectiveRequest(writer, nullptr, time,
                                                                         operation.request));
    }
    const OTF2_CommRef communicator = archive_.Communicator(shape.communicator, rank_);
    const uint32_t root =
        shape.peer >= 0 ? static_cast<uint32_t>(shape.peer) : OTF2_UNDEFINED_UINT32;
    archive_.Communicator(shape.communicator, root);
    const uint64_t sent = shape.bytes != kNoBytes ? shape.bytes : 0;
    const uint64_t received = shape.received_bytes != kNoBytes ? shape.received_bytes : 0;
    CheckOtf2(operation.stage == Operation::Stage::kWhole
                  ? OTF2_EvtWriter_MpiCollectiveEnd(writer, nullptr, time, kind->operation,
                                                    communicator, root, sent, received)
                  : OTF2_EvtWriter_NonBlockingCollectiveComplete(
                        writer, nullptr, time, kind->operation, communicator, root, sent, received,
                        operation.request));
  }

  const Selection& selection_;
  ReadContext& context_;
  const Catalog& catalog_;
  Otf2Archive& archive_;
  uint32_t rank_ = 0;
  Otf2Location* row_ = nullptr;
  std::optional<ScratchList<Flow>::Reader> flows_;
  std::vector<bool> is_paired_;  // For each operation of the current call.
  std::map<uint32_t, Function> functions_;
};

// They go with the rank whose steps they are, or else with the first that is shown.
void AddOtf2Steps(const Run& run, const Results& results, const Selection& selection,
                  Otf2Archive& archive) {
  Otf2Location* row = nullptr;
  for (const StepSpan& step : results.sequences.steps.Forwards()) {
    if (!selection.Overlaps(step.begin_ns, step.end_ns)) continue;
    if (row == nullptr) {
      const auto is_shown = [&](const RankTrace& own) {
        return selection.HasRank(own.process.rank);
      };
      const RankTrace& own = run.ranks[results.summary.analysis.steps.rank];
      const RankTrace& rank = is_shown(own) ? own : *std::ranges::find_if(run.ranks, is_shown);
      row = &archive.AddLocation(rank.process.rank, "steps", false);
    }
    row->Enter(archive.Region("step of the run", OTF2_PARADIGM_USER, OTF2_REGION_ROLE_LOOP),
               step.begin_ns, step.end_ns);
  }
}

// Readers pair the nth send of a channel with its nth receive, so one end that is cut off would
// misplace all later messages. Where that can happen, it finds the `arrows` that are whole.
const Results& AnalyseForOtf2(Session& session, const Job& job, const Selection& selection,
                              std::optional<ArrowFinder>& arrows) {
  if (!selection.HasWindow() && std::ranges::none_of(job.run.ranks, &RankTrace::has_gaps)) {
    const Results& results = session.Analyse({}, /*needs_sequences=*/true);
    if (results.summary.lost_events == 0) return results;
  }
  std::optional<Dependencies> waits;
  const auto start = [&]() -> Reducer& {
    return arrows.emplace(job, selection, ~uint64_t{0}, /*long_wait_ns=*/kNeverNs);
  };
  const Results& results =
      session.Match(job, {}, {selection.begin_ns, selection.end_ns}, start, waits);
  if (arrows) arrows->Finish();
  return results;
}

// Removes itself, with what is left in it.
struct StagingFolder {
  fs::path path;

  ~StagingFolder() {
    std::error_code ignored;
    fs::remove_all(path, ignored);
  }
};

}  // namespace

Exported WriteOtf2(Session& session, const Selection& selection, const fs::path& path) {
  const Run& run = session.run();
  constexpr std::array kParts{"traces", "traces.def", "traces.otf2"};
  // Other tools use the same names. The anchor names its creator.
  const fs::path anchor = path / kParts.back();
  const bool is_ours =
      fs::exists(anchor) && ReadFile(anchor, 1 << 20).find("libprof ") != std::string::npos;
  for (const char* part : kParts) {
    if (!is_ours && fs::exists(path / part))
      throw Error(
          fmt::format("{} is there, and prof did not write it.\nName another folder with --output.",
                      Show(path / part)));
  }
  const File claim = File::CreateOutput(path / kParts.back(), "Name another folder with --output.");
  const StagingFolder staging{claim.path().string() + ".d"};
  const Job job(run, session.executor());
  std::optional<ArrowFinder> arrows;
  const Results& results = AnalyseForOtf2(session, job, selection, arrows);
  session.executor().Begin("merging", run.ChunkBytes() + run.ActivityBytes());
  ReadContext context(run.catalog, &session.executor().progress());
  Otf2Archive archive(staging.path, run);
  Otf2CallWriter calls(selection, context, archive);
  for (uint32_t index = 0; index < run.ranks.size(); ++index) {
    const RankTrace& rank = run.ranks[index];
    if (!selection.HasRank(rank.process.rank)) continue;
    calls.AddRank(run, index, arrows);
    AddOtf2Activities({run, rank, selection, context, session.names()}, archive);
  }
  AddOtf2Steps(run, results, selection, archive);
  std::vector<std::string> warnings = WarningsOf(run, results.summary, session.FinishNames());
  for (const std::string& warning : context.losses.warnings) {
    if (std::ranges::count(warnings, warning) == 0) warnings.push_back(warning);
  }
  Exported exported{archive.Finish(context.catalog, warnings), warnings};
  fs::remove_all(path / kParts.front());
  for (const char* part : kParts) fs::rename(staging.path / part, path / part);
  return exported;
}

}  // namespace libprof
