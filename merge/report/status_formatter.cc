#include "merge/report/status_formatter.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "merge/base/formatter.h"
#include "merge/model/names.h"
#include "merge/read/devices.h"
#include "proto/text.h"

namespace libprof {
namespace {

using Place = ThreadStatus::Place;

constexpr size_t kMaxPending = 4;
constexpr size_t kMaxThreads = 4;
constexpr size_t kMaxFoldsOfFinding = 6;

std::string PeerText(const OpenOperation& operation) {
  const Shape& shape = operation.shape;
  if (shape.peer == kNoPeer) return "";
  const std::string_view way = operation.IsReceive() ? "from" : "to";
  if (shape.action == Action::kCollective)
    return shape.peer >= 0 ? fmt::format(" with root {}", shape.peer) : "";
  if (shape.peer == kAnyPeer) return fmt::format(" {} any rank", way);
  if (shape.peer == kNullPeer) return fmt::format(" {} MPI_PROC_NULL", way);
  if (shape.peer < 0) return fmt::format(" {} another job", way);
  return fmt::format(" {} rank {}", way, shape.peer);
}

std::string Ending(const Liveness& liveness) {
  if (liveness.state == RankState::kRunning || liveness.state == RankState::kFinished) return "";
  if (liveness.exit_status) {
    return fmt::format(" (exited with status {}{})", *liveness.exit_status,
                       liveness.failed ? "" : ", with no MPI_Finalize");
  }
  return fmt::format(" ({})",
                     liveness.presumed ? "silent, and presumed dead" : NameOf(liveness.state));
}

// "rank 1 waits" or "ranks 1-2 wait".
std::string Subject(std::span<const uint32_t> ranks, std::string_view one,
                    std::string_view several) {
  return fmt::format("{} {}", Ranks(ranks), ranks.size() == 1 ? one : several);
}

// Of a collective of torch.distributed.
std::string DataText(const OpenOperation& operation, const Catalog& catalog) {
  const Shape& shape = operation.shape;
  const uint32_t type = catalog.site(shape.site).datatype;
  if (type == 0 || shape.action != Action::kCollective) return "";
  const uint64_t bytes = SharedSize(catalog.InfoAt(shape.site).collective, shape);
  return (bytes != kNoBytes ? Count(bytes, "byte") + " of " : "") + Printable(catalog.text(type));
}

std::string Difference(const Diagnosis& miss) {
  return miss.own.shape.communicator == miss.other.shape.communicator ? "tag" : "communicator";
}

}  // namespace

std::string_view NameOf(RankState state) {
  constexpr auto kNames =
      std::to_array<std::string_view>({"running", "stopped", "finished", "aborted", "died"});
  return kNames.at(static_cast<size_t>(state));
}

std::string NameOf(const NcclOperation& operation) { return NcclName(operation.function); }

Freshness FreshnessOf(const Run& run, const Status& status) {
  Freshness freshness;
  for (size_t at = 0; at < run.ranks.size(); ++at) {
    const std::optional<Heartbeat>& heartbeat = run.ranks[at].heartbeat;
    if (status.ranks[at].liveness.state != RankState::kRunning || !heartbeat) continue;
    freshness.age_ns = std::max(freshness.age_ns, status.ranks[at].liveness.age_ns);
    freshness.flush_ns =
        std::max(freshness.flush_ns, TickScale::Clamp(static_cast<double>(heartbeat->flush_ns)));
  }
  return freshness;
}

std::string StatusFormatter::At(const std::set<uint32_t>& sites) const {
  std::set<std::string> lines;
  for (const uint32_t site : sites) {
    if (site != 0) lines.insert(Printable(names_.OfSite(site).Line()));
  }
  if (lines.size() > 2)
    return fmt::format(" at {} and {}", *lines.begin(), Count(lines.size() - 1, "other site"));
  return lines.empty() ? "" : fmt::format(" at {}", fmt::join(lines, " or "));
}

std::string StatusFormatter::Staleness() const {
  const Freshness freshness = FreshnessOf(run_, status_);
  if (!freshness.age_ns) return "";
  std::string text = fmt::format("This view is at most {} old", Duration(*freshness.age_ns));
  if (freshness.flush_ns == 0) return text + ".";
  return text + fmt::format(", if the hosts' clocks agree. Other hosts write theirs out every {}.",
                            Duration(freshness.flush_ns));
}

std::string StatusFormatter::Of(const OpenOperation& operation) const {
  const Shape& shape = operation.shape;
  std::string text = Printable(catalog_.FunctionAt(shape.site)) + PeerText(operation);
  if (shape.tag >= 0) text += fmt::format(", tag {},", shape.tag);
  if (shape.tag == kAnyTag) text += ", any tag,";
  if (shape.communicator != 0)
    text += " on " + Printable(NameOf(catalog_.communicator(shape.communicator)));
  if (text.ends_with(',')) text.pop_back();
  if (const std::string data = DataText(operation, catalog_); !data.empty())
    text += " (" + data + ")";
  return text;
}

std::string StatusFormatter::Of(const ThreadStatus& thread, Detail detail) const {
  const std::string_view outside = run_.IsOfFramework() ? "in no collective" : "outside MPI";
  if (thread.call.shape.site == 0) return std::string(outside);
  if (catalog_.site(thread.call.shape.site).awaits && thread.Waits() && thread.pending.size() == 1)
    return Of(thread.pending.front());
  const std::string function = Printable(catalog_.FunctionAt(thread.call.shape.site));
  if (thread.place == Place::kOutside) return fmt::format("{} since {}", outside, function);
  if (thread.place == Place::kWorkingAndPolling) return "computing, and polling " + function;
  const std::string prefix = thread.place == Place::kPolling ? "polling " : "";
  if (detail == Detail::kFunction && thread.call.shape.action != Action::kCollective)
    return prefix + function;
  if (thread.role == Role::kSendReceive && thread.pending.size() == 2) {
    return fmt::format("{}, and{}, tag {}", Of(thread.call), PeerText(thread.pending[1]),
                       thread.pending[1].shape.tag);
  }
  std::vector<std::string> pending;
  for (const OpenOperation& request : thread.pending) {
    if (!request.has_partner && thread.call.shape.action != Action::kProbe)
      pending.push_back(Of(request));
  }
  if (pending.empty()) return prefix + Of(thread.call);
  if (const size_t count = pending.size(); count > kMaxPending) {
    pending.resize(kMaxPending);
    pending.back() = Count(count - kMaxPending + 1) + " more";
  }
  return fmt::format("{}{} for {}[{}]", prefix, function, thread.is_superset ? "some of " : "",
                     fmt::join(pending, "; "));
}

std::string StatusFormatter::Of(const RankStatus& rank, Detail detail) const {
  if (rank.liveness.state == RankState::kFinished) return "finished";
  std::vector<std::string> parts;
  if (rank.nccl) {
    const NcclOperation& operation = rank.nccl->operation;
    const bool has_peer = IsPointToPoint(operation.function) && detail == Detail::kAll;
    parts.push_back(NameOf(operation) +
                    (has_peer ? fmt::format(" with member {}", operation.peer_plus_one - 1) : "") +
                    " enqueued");
  }
  if (const GpuWait* wait = rank.LongGpuWait()) {
    parts.push_back(Printable(TextFor(wait->work)) + " is unfinished on its GPU");
  }
  // Those that wait say most.
  std::vector<const ThreadStatus*> threads;
  threads.reserve(rank.threads.size());
  for (const ThreadStatus& thread : rank.threads) threads.push_back(&thread);
  std::ranges::stable_sort(threads, std::greater(), &ThreadStatus::Waits);
  for (const ThreadStatus* thread :
       std::span(threads).first(std::min(threads.size(), kMaxThreads))) {
    const bool named = threads.size() > 1 && detail == Detail::kAll;
    parts.push_back((named ? fmt::format("thread {} ", thread->thread) : "") + Of(*thread, detail));
  }
  if (threads.size() > kMaxThreads)
    parts.push_back(Count(threads.size() - kMaxThreads, "more thread"));
  if (parts.empty())
    parts.emplace_back(rank.is_known ? "in no traced call"
                                     : "unknown: its buffers are missing or damaged");
  return fmt::format("{}", fmt::join(parts, " | "));
}

std::vector<Fold> FoldRanks(const StatusFormatter& formatter,
                            std::span<const RankStatus* const> ranks, size_t most) {
  std::vector<Fold> folds;
  for (const StatusFormatter::Detail detail :
       {StatusFormatter::Detail::kAll, StatusFormatter::Detail::kFunction}) {
    folds.clear();
    std::map<std::pair<std::string, std::string>, size_t> indices;
    for (const RankStatus* rank : ranks) {
      const auto [entry, added] =
          indices.try_emplace({formatter.Of(*rank, detail), Ending(rank->liveness)}, folds.size());
      Fold& fold = added ? folds.emplace_back(Fold{entry->first.first, entry->first.second})
                         : folds[entry->second];
      fold.ranks.push_back(rank->rank);
      const auto waiting = std::ranges::find_if(rank->threads, &ThreadStatus::Waits);
      if (waiting != rank->threads.end()) {
        fold.times_ns.push_back(waiting->for_ns);
        fold.sites.insert(waiting->call.shape.site);
      } else if (rank->nccl) {
        fold.times_ns.push_back(rank->nccl->for_ns);
      } else if (const GpuWait* wait = rank->LongGpuWait()) {
        fold.times_ns.push_back(wait->for_ns);
      } else if (!rank->threads.empty()) {
        const auto latest = std::ranges::min_element(rank->threads, {}, &ThreadStatus::for_ns);
        fold.times_ns.push_back(latest->for_ns);
        if (rank->liveness.state != RankState::kFinished)
          fold.sites.insert(latest->call.shape.site);
      }
    }
    if (folds.size() <= most) break;
  }
  return folds;
}

const RankStatus& StatusFormatter::StatusOf(uint32_t rank) const {
  return status_.ranks.at(run_.Find(static_cast<int32_t>(rank)).value_or(0));
}

std::string StatusFormatter::Folded(std::span<const uint32_t> ranks) const {
  std::vector<const RankStatus*> statuses;
  statuses.reserve(ranks.size());
  for (const uint32_t rank : ranks) statuses.push_back(&StatusOf(rank));
  const std::vector<Fold> folds = FoldRanks(*this, statuses, kMaxFoldsOfFinding);
  std::string text;
  for (const Fold& fold : std::span(folds).first(std::min(folds.size(), kMaxFoldsOfFinding))) {
    text += fmt::format("\n  {}: {}{}", Ranks(fold.ranks), fold.text, fold.ending);
  }
  if (folds.size() > kMaxFoldsOfFinding)
    text += "\n  and ranks in " + Count(folds.size() - kMaxFoldsOfFinding, "other place");
  return text;
}

std::string StatusFormatter::CallOf(const Diagnosis& finding, bool own) const {
  if (!finding.of_nccl) return Of(own ? finding.own : finding.other);
  const std::optional<NcclWait>& wait =
      StatusOf((own ? finding.waiting : finding.ranks).front()).nccl;
  return wait ? NameOf(wait->operation) : "";
}

std::string StatusFormatter::Disagreement(const Diagnosis& finding) const {
  const Shape& own = finding.own.shape;
  const Shape& other = finding.other.shape;
  std::string_view how = "in a different order";
  if (!finding.of_nccl &&
      catalog_.InfoAt(own.site).plain_name == catalog_.InfoAt(other.site).plain_name) {
    how = catalog_.site(own.site).datatype != catalog_.site(other.site).datatype
              ? "with different types"
              : "with different sizes";
    if (own.peer != other.peer) how = "with different roots";
  }
  // PyTorch's may be waited for on another line, or not at all.
  const auto line = [&](const Shape& shape) {
    return !finding.of_nccl && catalog_.InfoAt(shape.site).is_of_torch ? At({shape.site}) : "";
  };
  const std::optional<uint32_t> number = finding.own.number;
  return fmt::format(
      "Collectives {}: {} called {} where {} called {}{}.", how, Ranks(finding.ranks),
      CallOf(finding, false) + line(other), Ranks(finding.waiting),
      CallOf(finding, true) + line(own),
      number && *number != 0 ? ", after " + Count(*number, "earlier collective") : "");
}

std::string_view StatusFormatter::Escape(const Diagnosis& finding) const {
  const auto any = [&](auto holds) {
    return std::ranges::any_of(finding.ranks, [&](uint32_t rank) { return holds(StatusOf(rank)); });
  };
  if (any([](const RankStatus& rank) {
        return std::ranges::count(rank.threads, Place::kPolling, &ThreadStatus::place) != 0;
      }))
    return "a polling loop gives up, or finds something else to do";
  if (any([](const RankStatus& rank) {
        return rank.nccl || rank.unseen_threads != 0 ||
               !std::ranges::all_of(rank.threads, &ThreadStatus::Waits);
      }))
    return run_.IsOfFramework() ? "another thread goes on to help"
                                : "a thread that is outside MPI goes on to help";
  if (any([](const RankStatus& rank) {
        return rank.may_have_callbacks &&
               std::ranges::count(rank.threads, Role::kFinalize, &ThreadStatus::role) != 0;
      }))
    return "a callback of MPI_Finalize goes on to help";
  return "a message that was posted long ago is still on its way";
}

std::string StatusFormatter::Absence(const Diagnosis& finding) const {
  std::string absent = finding.ranks.empty() ? "" : Ranks(finding.ranks);
  size_t count = finding.ranks.size();
  if (const std::optional<NcclWait>& wait = StatusOf(finding.waiting.front()).nccl;
      wait && finding.of_nccl) {
    if (const uint32_t unnamed = status_.nccl_absent[wait->group].unnamed; unnamed != 0) {
      absent += (count != 0 ? " and " : "") + Count(unnamed, "member") + " with no operation yet";
      count += unnamed;
    }
  }
  return fmt::format("Absent: {} in {}, and {} {} not called it.",
                     Subject(finding.waiting, "waits", "wait"), CallOf(finding, true), absent,
                     count == 1 ? "has" : "have");
}

std::string StatusFormatter::Of(const Diagnosis& finding) const {
  const std::string places = Folded(finding.ranks);
  const std::string cycle =
      Subject(finding.ranks, "waits for itself", "wait for each other in a cycle");
  switch (finding.kind) {
    case Diagnosis::Kind::kDeadlock:
      return fmt::format("Deadlock: {}.{}", cycle, places);
    case Diagnosis::Kind::kPossibleDeadlock:
      return fmt::format("Possibly stuck: {}, unless {}.{}", cycle, Escape(finding), places);
    case Diagnosis::Kind::kStopped:
      return fmt::format(
          "Stopped: {} stopped by a signal or a debugger{}. `kill -CONT` lets a process go on.{}",
          Subject(finding.ranks, "is", "are"),
          finding.waiting.empty()
              ? ""
              : ", and " + Subject(finding.waiting, "waits", "wait") + " for that",
          places);
    case Diagnosis::Kind::kOrder:
      return Disagreement(finding);
    case Diagnosis::Kind::kNearMiss:
      return fmt::format(
          "Near miss: {} has sent {} a message with another {}, which nothing receives.\n  wanted: "
          "{}\n  sent:   {}",
          Ranks(finding.ranks), Ranks(finding.waiting), Difference(finding), Of(finding.own),
          Of(finding.other));
    case Diagnosis::Kind::kEnded:
      return fmt::format("Ended: {} for {}, which will not come.{}",
                         Subject(finding.waiting, "waits", "wait"), Ranks(finding.ranks), places);
    case Diagnosis::Kind::kAbsent:
      return Absence(finding) + places;
    case Diagnosis::Kind::kSlow:
      break;
  }
  return fmt::format("Waiting: {} for {}, which may only be slow.{}",
                     Subject(finding.waiting, "waits", "wait"), Ranks(finding.ranks), places);
}

}  // namespace libprof
