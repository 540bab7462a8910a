#pragma once

#include "merge/read/thread_reader.h"
#include "merge/write/flow_table.h"
#include "merge/write/xspace_writer.h"

namespace libprof {

// Decides how a run's events look in XProf: their names, arguments and arrows.
class EventPainter {
 public:
  // An unfinished call is drawn up to `run_end_ns`.
  EventPainter(XSpaceWriter& writer, const Catalog& catalog, FlowTable& flows, int64_t run_end_ns);

  // Adds `event` to the writer's current line. `place` is that of its first step.
  void Paint(const RunEvent& event, const TickScale& scale, const StepPlace& place);

 private:
  using Id = XSpaceWriter::Id;
  using Stat = XSpaceWriter::Stat;

  // An end of a message.
  struct Mark {
    const Step* step;
    Side side;
    Flow flow;
  };

  void PaintPolls(const RunEvent& event, const TickScale& scale);
  void FindMarks(const RunEvent& event, StepPlace place);
  void PaintCall(const RunEvent& event);
  void PaintMarks(const RunEvent& event);
  void Describe(const Step& step);
  void AddFlow(const Mark& mark);
  void AddNumber(Id name, uint64_t value);
  void AddText(Id name, Id text);
  Id CallType(uint32_t site);
  Id CommunicatorText(uint32_t communicator);
  std::string SiteText(uint32_t site) const;

  XSpaceWriter& writer_;
  const Catalog& catalog_;
  FlowTable& flows_;
  const int64_t run_end_ns_;

  const Id peer_ = writer_.InternText("peer");
  const Id root_ = writer_.InternText("root");
  const Id tag_ = writer_.InternText("tag");
  const Id bytes_ = writer_.InternText("bytes");
  const Id received_bytes_ = writer_.InternText("received_bytes");
  const Id communicator_ = writer_.InternText("communicator");
  const Id window_ = writer_.InternText("window");
  const Id file_ = writer_.InternText("file");
  const Id created_ = writer_.InternText("created");
  const Id request_ = writer_.InternText("request");
  const Id site_ = writer_.InternText("site");
  const Id calls_ = writer_.InternText("calls");
  const Id note_ = writer_.InternText("note");
  const Id flow_ = writer_.InternText("flow");
  const Id any_ = writer_.InternText("any");
  const Id send_type_ = writer_.AddEventType("send", "", {});
  const Id receive_type_ = writer_.AddEventType("receive", "", {});
  const Id polling_type_ = writer_.AddEventType("polling", "", {});

  std::vector<Mark> marks_;
  std::vector<Stat> stats_;
  std::vector<Id> call_types_;          // By site.
  std::vector<Id> communicator_texts_;  // By communicator.
};

}  // namespace libprof
