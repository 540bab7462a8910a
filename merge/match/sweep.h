#pragma once

#include "merge/match/courier.h"
#include "merge/match/message.h"
#include "merge/read/thread_reader.h"

namespace libprof {

class RunObserver : public MessageObserver {
 public:
  // `rank` is an index into Run::ranks. Each thread's events come in its own order.
  virtual void OnEvent(uint32_t rank, const RunEvent& event) = 0;
  // Where a team has shared the sweep: brings what the members saw to its leader.
  virtual void Gather(Team& /*team*/) {}
};

// Shows `observer` every event and every message of the run, in one pass. The ranks advance
// together in time, so memory follows their number and the messages in flight.
void Sweep(const Run& run, ReadContext& context, RunObserver& observer);
// The same for a member of a team: the events of its own ranks, and the messages to them.
void Sweep(const Run& run, ReadContext& context, RunObserver& observer, Courier& courier);

inline CallSpan SpanOf(const RunEvent& event) {
  return {event.steps.front().shape.site, event.begin_ns + event.inner_ns, event.end_ns};
}

// Which end of a message the step is, if it is one. A posted receive is not: its completion is.
std::optional<Side> SideOf(const Step& step);

}  // namespace libprof
