#pragma once

#include "merge/match/launches.h"
#include "merge/model/selection.h"
#include "merge/timeline/analysis_writer.h"
#include "merge/timeline/folded_block.h"
#include "merge/timeline/rows.h"

namespace libprof {

// Decides how NVTX's, CUDA's and NCCL's events look: their names, arguments and arrows.
class ActivityWriter {
 public:
  // The open ranges of a rank that did not finish are drawn up to `run_end_ns`.
  ActivityWriter(TimelinePlane& host, DevicePlanes& devices, const Run& run, const Catalog& catalog,
                 AnalysisWriter& analysis, int64_t run_end_ns, Detail& detail)
      : host_(host),
        devices_(devices),
        run_(run),
        catalog_(catalog),
        analysis_(analysis),
        run_end_ns_(run_end_ns),
        detail_(detail) {}

  // `rank` is an index into Run::ranks.
  void Write(const JoinedActivity& activity, uint32_t rank, const Selection& selection,
             RankRows& rows);

  // After the rank's last activity: shows its gaps that have no event, and its unfinished work.
  void FinishRank(uint32_t rank, const Selection& selection, RankRows& rows);

 private:
  struct FoldingRow {
    FoldedBlock block;
    TimelinePlane* plane = nullptr;
    std::vector<int64_t> open_ends_ns;  // Of the long events that it is inside.
    std::map<uint64_t, std::string> names;
  };

  // False if it is long, and to be written.
  bool Fold(const JoinedActivity& activity, uint32_t rank, const RankRows::Key& key, int64_t end_ns,
            RankRows& rows);
  void Flush(const RankRows::Key& key, FoldingRow& row, RankRows& rows);

  void WriteUnfinished(const UnfinishedWork& work, const RankTrace& trace,
                       const Selection& selection, RankRows& rows);

  // These fill arguments_, and return the event's name.
  std::string Describe(const JoinedActivity& activity, RankRows::Kind row);
  std::string DescribeRange(const RunActivity& range);
  std::string DescribeOnThread(const RunActivity& activity);
  std::string DescribeWork(const JoinedActivity& work);
  std::string DescribeCopy(const ActivityShape::Numbers& copy);
  std::string DescribeOperation(const NcclOperation& operation);
  void DescribeOperations(const std::vector<NcclOperation>& operations);
  void Place(const std::string& name, const RankRows::Key& row, int64_t begin_ns, int64_t end_ns,
             RankRows& rows);
  std::optional<Wait> WaitIn(const JoinedActivity& activity, uint32_t rank);
  void AddOp(const JoinedActivity& work, const std::string& name);
  void AddLaunch(const JoinedActivity& activity, uint32_t rank);
  void AddNumber(const char* name, uint64_t value, Argument::Kind kind = Argument::Kind::kUnsigned);
  void AddText(const char* name, const std::string& text);

  TimelinePlane& host_;
  DevicePlanes& devices_;
  const Run& run_;
  const Catalog& catalog_;
  AnalysisWriter& analysis_;
  const int64_t run_end_ns_;
  Detail& detail_;

  TimelinePlane* plane_ = nullptr;  // Of the event being written.
  std::vector<Argument> arguments_;
  std::unordered_map<uint32_t, std::string> ops_;    // By the text of a kernel in no range.
  std::map<uint32_t, AnalysisWriter::Waits> waits_;  // Of the rank being written, by track.
  std::map<RankRows::Key, FoldingRow> folding_;      // Likewise.
};

}  // namespace libprof
