#pragma once

#include "merge/read/thread_reader.h"
#include "merge/write/analysis_painter.h"
#include "merge/write/flow_table.h"
#include "merge/write/xspace_writer.h"

namespace libprof {

// Decides how a run's MPI calls look in XProf: their names, arguments and arrows.
class EventPainter {
 public:
  // An unfinished call is drawn up to `run_end_ns`. With no `flows`, messages get no marks.
  EventPainter(XPlaneWriter& plane, const Catalog& catalog, SourceNames& names, FlowTable* flows,
               AnalysisPainter& analysis, int64_t run_end_ns);

  // Adds `event` to `line`. `place` is that of its first step.
  void Paint(const RunEvent& event, const TickScale& scale, const StepPlace& place,
             AnalysisPainter::Waits& waits, XLineWriter& line);
  // For a time whose calls are not in the trace.
  void PaintGap(const RankTrace& rank, int64_t begin_ns, int64_t end_ns, XLineWriter& line);

 private:
  using Id = XId;
  using Stat = XStat;

  // An end of a message.
  struct Mark {
    const Step* step;
    Side side;
    Flow flow;
  };

  void PaintPolls(const RunEvent& event, const TickScale& scale);
  void FindMarks(const RunEvent& event, StepPlace place);
  void PaintCall(const RunEvent& event);
  void PaintMarks(const RunEvent& event, const std::optional<WaitState>& wait);
  void Describe(const Step& step);
  void AddFlow(const Mark& mark);
  void AddNumber(Id name, uint64_t value);
  void AddText(Id name, Id text);
  Id CallType(uint32_t site);
  Id CommunicatorText(uint32_t communicator);
  void DescribeSite(uint32_t site, std::vector<Stat>& stats);

  XPlaneWriter& plane_;
  const Catalog& catalog_;
  SourceNames& names_;
  FlowTable* flows_;
  AnalysisPainter& analysis_;
  const int64_t run_end_ns_;
  XLineWriter* line_ = nullptr;

  const Id peer_ = plane_.InternText("peer");
  const Id root_ = plane_.InternText("root");
  const Id tag_ = plane_.InternText("tag");
  const Id bytes_ = plane_.InternText("bytes");
  const Id received_bytes_ = plane_.InternText("received_bytes");
  const Id communicator_ = plane_.InternText("communicator");
  const Id window_ = plane_.InternText("window");
  const Id file_ = plane_.InternText("file");
  const Id created_ = plane_.InternText("created");
  const Id request_ = plane_.InternText("request");
  const Id calls_ = plane_.InternText("calls");
  const Id note_ = plane_.InternText("note");
  const Id flow_ = plane_.InternText("flow");
  const Id any_ = plane_.InternText("any");
  const Id send_type_ = plane_.AddEventType("send", "", {});
  const Id receive_type_ = plane_.AddEventType("receive", "", {});
  const Id polling_type_ = plane_.AddEventType("polling", "", {});

  Id gap_type_ = 0;
  std::vector<Mark> marks_;
  std::vector<Stat> stats_;
  std::vector<Id> call_types_;          // By site.
  std::vector<Id> communicator_texts_;  // By communicator.
};

}  // namespace libprof
