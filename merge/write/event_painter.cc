#include "merge/write/event_painter.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "merge/match/sweep.h"
#include "merge/write/gap_words.h"
#include "merge/write/names.h"

namespace libprof {
namespace {

const char* NoteOn(const Step& step) {
  if ((step.shape.flags & kFailed) != 0) return "returned an error";
  if ((step.shape.flags & kAsPosted) != 0 && step.stage == Step::Stage::kCompleted)
    return "size as posted";
  if (step.outcome == Outcome::kFreed) return "freed before it was seen to complete";
  if ((step.shape.flags & kWildcard) != 0 && step.stage != Step::Stage::kPosted) return "wildcard";
  return nullptr;
}

}  // namespace

EventPainter::EventPainter(XPlaneWriter& plane, const Catalog& catalog, SourceNames& names,
                           FlowTable* flows, AnalysisPainter& analysis, int64_t run_end_ns)
    : plane_(plane),
      catalog_(catalog),
      names_(names),
      flows_(flows),
      analysis_(analysis),
      run_end_ns_(run_end_ns) {}

void EventPainter::Paint(const RunEvent& event, const TickScale& scale, const StepPlace& place,
                         AnalysisPainter::Waits& waits, XLineWriter& line) {
  line_ = &line;
  if (event.kind == Event::Kind::kPolls) return PaintPolls(event, scale);
  FindMarks(event, place);
  if (event.kind != Event::Kind::kContinued) PaintCall(event);
  const std::optional<WaitState> wait = waits.Within(event.begin_ns, event.end_ns, true);
  if (wait) analysis_.PaintWait(*wait, plane_, *line_);
  PaintMarks(event, wait);
}

void EventPainter::PaintGap(const RankTrace& rank, int64_t begin_ns, int64_t end_ns,
                            XLineWriter& line) {
  if (gap_type_ == 0) gap_type_ = plane_.AddEventType(std::string(kGapName), "", {});
  stats_.clear();
  AddText(note_, plane_.InternText(WhyGap(rank)));
  const int64_t begin_ps = Picoseconds(begin_ns);
  line.AddEvent(gap_type_, begin_ps, EndPs(begin_ns, end_ns) - begin_ps, stats_);
}

void EventPainter::FindMarks(const RunEvent& event, StepPlace place) {
  marks_.clear();
  if (flows_ == nullptr) return;
  for (const Step& step : event.steps) {
    if (const std::optional<Side> side = SideOf(step)) {
      marks_.push_back({&step, *side, flows_->Get(place)});
    }
    ++place.step;
  }
}

void EventPainter::PaintCall(const RunEvent& event) {
  const Step& own = event.steps[0];
  stats_.clear();
  Describe(own);
  // A send that returned well before its message arrived needs no mark: see PaintMarks.
  if (!marks_.empty() && SideOf(own) == Side::kSend &&
      (marks_[0].flow.id == 0 || event.end_ns - event.begin_ns <= marks_[0].flow.flight_ns / 2)) {
    AddFlow(marks_[0]);
    marks_.erase(marks_.begin());
  }
  if (event.steps.size() == 2 && event.steps[1].shape.action == Action::kCreate) {
    AddText(created_, CommunicatorText(event.steps[1].shape.communicator));
  } else if (event.steps.size() == 2 && event.steps[1].stage != Step::Stage::kWhole &&
             own.shape.communicator == 0) {
    Describe(event.steps[1]);
  }

  Id type = 0;
  int64_t end_ns = event.end_ns;
  if (event.kind == Event::Kind::kUnfinished) {
    const std::string& function = catalog_.FunctionAt(own.shape.site);
    type = plane_.AddEventType(function + " (unfinished)", "", {});
    DescribeSite(own.shape.site, stats_);
    end_ns = std::max(end_ns, run_end_ns_);
  } else {
    type = CallType(own.shape.site);
  }
  analysis_.AddStep(event.begin_ns, plane_, stats_);
  const int64_t begin_ps = Picoseconds(event.begin_ns);
  line_->AddEvent(type, begin_ps, EndPs(event.begin_ns, end_ns) - begin_ps, stats_);
}

// An event can carry one arrow. The viewer draws it from the end of one event to the begin of the
// other, and drops it if the second begins first. So a receive is a mark at the end of its call and
// a send one at the start, both short beside the message's time in flight.
void EventPainter::PaintMarks(const RunEvent& event, const std::optional<WaitState>& wait) {
  if (marks_.empty()) return;
  const int64_t begin_ps = Picoseconds(event.begin_ns);
  const int64_t end_ps = EndPs(event.begin_ns, event.end_ns);
  int64_t room_ps = (end_ps - begin_ps) / 4;
  // Nor may they straddle the end of the waiting.
  if (wait) room_ps = std::min(room_ps, Picoseconds(wait->Length()));
  if (wait && wait->until_ns < event.end_ns)
    room_ps = std::min(room_ps, end_ps - Picoseconds(wait->until_ns));
  int64_t receives = 0;
  for (const Mark& mark : marks_) {
    if (mark.flow.id != 0) room_ps = std::min(room_ps, Picoseconds(mark.flow.flight_ns) / 4);
    receives += mark.side == Side::kReceive ? 1 : 0;
  }
  const int64_t width_ps = std::max<int64_t>(room_ps / std::ssize(marks_), 1);
  int64_t send_ps = begin_ps;
  int64_t receive_ps = end_ps - receives * width_ps;
  for (const Mark& mark : marks_) {
    const bool sends = mark.side == Side::kSend;
    stats_.clear();
    Describe(*mark.step);
    AddFlow(mark);
    int64_t& at_ps = sends ? send_ps : receive_ps;
    line_->AddEvent(sends ? send_type_ : receive_type_, at_ps, width_ps, stats_);
    at_ps += width_ps;
  }
}

// The run's span includes the work between the polls. The time inside them is drawn within it, in
// one piece for each site, so that op stats count that time alone.
void EventPainter::PaintPolls(const RunEvent& event, const TickScale& scale) {
  int64_t at_ps = Picoseconds(event.begin_ns);
  const int64_t end_ps = EndPs(event.begin_ns, event.end_ns);
  stats_.clear();
  AddText(note_, plane_.InternText("polls that found nothing, folded together"));
  line_->AddEvent(polling_type_, at_ps, end_ps - at_ps, stats_);
  for (const PollCount& polls : event.polls) {
    const int64_t duration_ps = std::min(EndPs(0, scale.Length(polls.ticks)), end_ps - at_ps);
    stats_.clear();
    AddNumber(calls_, polls.calls);
    line_->AddEvent(CallType(static_cast<uint32_t>(polls.shape)), at_ps, duration_ps, stats_);
    at_ps += duration_ps;
  }
}

void EventPainter::Describe(const Step& step) {
  const Shape& shape = step.shape;
  const Id peer = shape.action == Action::kCollective ? root_ : peer_;
  if (shape.peer >= 0) AddNumber(peer, static_cast<uint64_t>(shape.peer));
  if (shape.peer == kAnyPeer) AddText(peer, any_);
  if (shape.peer == kNullPeer) AddText(peer, plane_.InternText("MPI_PROC_NULL"));
  if (shape.peer == kUnknownPeer) AddText(peer, plane_.InternText("outside this job"));
  if (shape.tag >= 0) AddNumber(tag_, static_cast<uint64_t>(shape.tag));
  if (shape.tag == kAnyTag) AddText(tag_, any_);
  if (shape.bytes != kNoBytes) AddNumber(bytes_, shape.bytes);
  if (shape.received_bytes != kNoBytes) AddNumber(received_bytes_, shape.received_bytes);
  if (shape.communicator != 0) {
    const ObjectKind kind = catalog_.communicator(shape.communicator).kind;
    const Id other = kind == ObjectKind::kFile ? file_ : window_;
    AddText(kind == ObjectKind::kCommunicator ? communicator_ : other,
            CommunicatorText(shape.communicator));
  }
  if (step.request != 0) AddNumber(request_, step.request);
  if (step.outcome == Outcome::kCancelled) {
    AddText(note_, plane_.InternText("cancelled"));
  } else if (const char* note = NoteOn(step)) {
    AddText(note_, plane_.InternText(note));
  }
}

void EventPainter::AddFlow(const Mark& mark) {
  if (mark.flow.id == 0) return;
  AddNumber(flow_, FlowStat(mark.flow.id, mark.side == Side::kSend));
}

void EventPainter::AddNumber(Id name, uint64_t value) {
  stats_.push_back({name, Stat::Kind::kUnsigned, value});
}

void EventPainter::AddText(Id name, Id text) {
  stats_.push_back({name, Stat::Kind::kText, static_cast<uint64_t>(text)});
}

// Op stats take only events named "name:type".
EventPainter::Id EventPainter::CallType(uint32_t site) {
  if (site >= call_types_.size()) call_types_.resize(site + 1);
  if (call_types_[site] == 0) {
    const std::string& function = catalog_.FunctionAt(site);
    std::vector<Stat> stats;
    DescribeSite(site, stats);
    if (catalog_.site(site).device_memory) {
      stats.push_back({plane_.InternText("buffer"), Stat::Kind::kText,
                       static_cast<uint64_t>(plane_.InternText("GPU memory"))});
    }
    call_types_[site] = plane_.AddEventType(function + ":" + function, function, stats);
  }
  return call_types_[site];
}

void EventPainter::DescribeSite(uint32_t site, std::vector<Stat>& stats) {
  const auto add = [&](const char* name, const std::string& text) {
    if (text.empty()) return;
    stats.push_back({plane_.InternText(name), Stat::Kind::kText,
                     static_cast<uint64_t>(plane_.InternText(text))});
  };
  add("site", names_.AddressOfSite(site));
  const std::vector<Source>& frames = names_.OfStack(catalog_.site(site).stack);
  if (frames.empty()) return;
  if (frames.front().line != 0) {
    add("source", fmt::format("{}:{}", frames.front().file, frames.front().line));
  }
  add("function", frames.front().function);
  std::vector<std::string> callers;
  for (const Source& caller : std::span(frames).subspan(1)) callers.push_back(caller.Text());
  add("called_from", fmt::format("{}", fmt::join(callers, " < ")));
}

EventPainter::Id EventPainter::CommunicatorText(uint32_t communicator) {
  if (communicator >= communicator_texts_.size()) communicator_texts_.resize(communicator + 1);
  Id& text = communicator_texts_[communicator];
  if (text == 0) text = plane_.InternText(NameOf(catalog_.communicator(communicator)));
  return text;
}

}  // namespace libprof
