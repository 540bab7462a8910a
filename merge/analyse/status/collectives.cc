#include "merge/analyse/status/collectives.h"

namespace libprof {

CollectiveOrder::CollectiveOrder(const Run& run, const std::vector<Ledger>& ledgers,
                                 const Status& status, const Members& members,
                                 const Catalog& catalog)
    : run_(run), ledgers_(ledgers), status_(status), members_(members), catalog_(catalog) {
  for (uint32_t at = 0; at < ledgers.size(); ++at) {
    // Every world of one process has the same key.
    if (run.ranks[at].process.mpi_alone) continue;
    for (const auto& [communicator, collectives] : ledgers[at].collectives) {
      for (const auto& [number, shape] : collectives.recent)
        calls_[{communicator, number}][at] = shape;
    }
    for (const ThreadStatus& thread : status.ranks[at].threads) {
      const Operation& call = thread.call;
      if (thread.Waits() && call.shape.action == Action::kCollective && call.number) {
        calls_[{call.shape.communicator, *call.number}][at] = call.shape;
      }
    }
  }
}

std::pair<std::vector<uint32_t>, bool> CollectiveOrder::MembersOf(uint32_t communicator) const {
  const Catalog::Communicator& known = catalog_.communicator(communicator);
  std::vector<uint32_t> ranks;
  for (const uint32_t rank : members_.Of(known.key)) {
    if (const std::optional<uint32_t> at = run_.Find(static_cast<int32_t>(rank)))
      ranks.push_back(*at);
  }
  const bool all = communicator != 0 && ranks.size() == known.size;
  return {std::move(ranks), all};
}

// The two sides of an intercommunicator name a root differently.
bool CollectiveOrder::Agree(const Shape& one, const Shape& other) const {
  return PlainName(catalog_.FunctionAt(one.site)) == PlainName(catalog_.FunctionAt(other.site)) &&
         (one.peer == other.peer || one.peer < 0 || other.peer < 0 ||
          catalog_.communicator(one.communicator).inter);
}

std::vector<uint32_t> CollectiveOrder::AbsentFrom(const Operation& collective) const {
  const uint32_t communicator = collective.shape.communicator;
  const auto calls = calls_.find({communicator, collective.number.value_or(0)});
  if (!collective.number || calls == calls_.end()) return {};
  std::vector<uint32_t> absent = MembersOf(communicator).first;
  std::erase_if(absent, [&](uint32_t at) {
    if (const auto call = calls->second.find(at); call != calls->second.end()) {
      return Agree(call->second, collective.shape);
    }
    const auto made = ledgers_[at].collectives.find(communicator);
    return made == ledgers_[at].collectives.end() ||
           IsAfter(made->second.next, *collective.number) || !status_.ranks[at].is_known;
  });
  return absent;
}

bool CollectiveOrder::HasFreed(uint32_t rank, uint32_t window, uint32_t waiter) const {
  const auto fences = [&](uint32_t at) {
    const auto made = ledgers_[at].collectives.find(window);
    return made != ledgers_[at].collectives.end() ? made->second.next : 0;
  };
  return ledgers_[rank].freed_windows.contains(window) && fences(rank) == fences(waiter);
}

std::optional<Finding> CollectiveOrder::Disagreement(uint32_t number,
                                                     const std::map<uint32_t, Shape>& calls) const {
  Finding finding{.kind = Finding::Kind::kOrder, .own = {calls.begin()->second, number}};
  for (const auto& [at, shape] : calls) {
    const bool agrees = Agree(finding.own.shape, shape);
    if (!agrees && finding.ranks.empty()) finding.other = {shape, number};
    if (agrees || Agree(finding.other.shape, shape)) {
      (agrees ? finding.waiting : finding.ranks).push_back(status_.ranks[at].rank);
    }
  }
  if (finding.ranks.empty()) return std::nullopt;
  // The fewer are the likelier to be wrong.
  if (finding.ranks.size() > finding.waiting.size()) {
    std::swap(finding.ranks, finding.waiting);
    std::swap(finding.own, finding.other);
  }
  return finding;
}

std::vector<Finding> CollectiveOrder::Disagreements() const {
  std::vector<Finding> findings;
  for (const auto& [key, calls] : calls_) {
    if (!findings.empty() && findings.back().own.shape.communicator == key.first) continue;
    // Two that span worlds may share a key, and then have too many members.
    if (members_.Of(catalog_.communicator(key.first).key).size() >
        catalog_.communicator(key.first).size)
      continue;
    if (std::optional<Finding> finding = Disagreement(key.second, calls))
      findings.push_back(std::move(*finding));
  }
  return findings;
}

}  // namespace libprof
