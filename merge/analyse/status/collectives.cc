#include "merge/analyse/status/collectives.h"

#include "merge/match/collective_matcher.h"

namespace libprof {

CollectiveOrder::CollectiveOrder(const Run& run, const std::vector<MpiState>& mpi_states,
                                 const Status& status, const Members& members,
                                 const Catalog& catalog)
    : run_(run), mpi_states_(mpi_states), status_(status), members_(members), catalog_(catalog) {
  // They are all wanted, however many members have come.
  CollectiveMatcher<uint64_t, std::pair<uint32_t, Shape>> matcher;
  const auto keep = [&](uint64_t key, auto parts, bool /*is_whole*/) {
    for (const auto& [at, shape] : parts) calls_[key][at] = shape;
  };
  for (uint32_t at = 0; at < mpi_states.size(); ++at) {
    const auto add = [&](const Shape& shape, uint32_t number) {
      // Every world of one process has the same key.
      if (run.ranks[at].process.mpi_alone && !catalog.InfoAt(shape.site).is_of_torch) return;
      matcher.Add(KeyOfCollective(shape.communicator, number), {at, shape}, ~size_t{0}, keep);
    };
    for (const auto& [communicator, collectives] : mpi_states[at].collectives) {
      for (const auto& [number, shape] : collectives.recent) add(shape, number);
    }
    for (const ThreadStatus& thread : status.ranks[at].threads) {
      const OpenOperation& call = thread.call;
      if (thread.Waits() && call.shape.action == Action::kCollective && call.number)
        add(call.shape, *call.number);
    }
  }
  matcher.CloseAll(keep);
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
  return catalog_.InfoAt(one.site).plain_name == catalog_.InfoAt(other.site).plain_name &&
         (one.peer == other.peer || one.peer < 0 || other.peer < 0 ||
          catalog_.communicator(one.communicator).inter) &&
         SameData(one, other);
}

std::pair<uint32_t, uint64_t> CollectiveOrder::DataOf(const Shape& shape) const {
  const uint32_t type = catalog_.site(shape.site).datatype;
  return {type, type != 0 ? SharedSize(catalog_.InfoAt(shape.site).collective, shape) : 0};
}

bool CollectiveOrder::SameData(const Shape& one, const Shape& other) const {
  return DataOf(one).first == 0 || DataOf(other).first == 0 || DataOf(one) == DataOf(other);
}

std::vector<uint32_t> CollectiveOrder::AbsentFrom(const OpenOperation& collective) const {
  const uint32_t communicator = collective.shape.communicator;
  const auto calls = calls_.find(KeyOfCollective(communicator, collective.number.value_or(0)));
  if (!collective.number || calls == calls_.end()) return {};
  std::vector<uint32_t> absent = MembersOf(communicator).first;
  std::erase_if(absent, [&](uint32_t at) {
    if (const auto call = calls->second.find(at); call != calls->second.end()) {
      return Agree(call->second, collective.shape);
    }
    const auto made = mpi_states_[at].collectives.find(communicator);
    return made == mpi_states_[at].collectives.end() ||
           IsAfter(made->second.next, *collective.number) || !status_.ranks[at].is_known;
  });
  return absent;
}

bool CollectiveOrder::HasFreed(uint32_t rank, uint32_t window, uint32_t waiter) const {
  const auto fences = [&](uint32_t at) {
    const auto made = mpi_states_[at].collectives.find(window);
    return made != mpi_states_[at].collectives.end() ? made->second.next : 0;
  };
  return mpi_states_[rank].freed_windows.contains(window) && fences(rank) == fences(waiter);
}

std::optional<Diagnosis> CollectiveOrder::Disagreement(
    uint32_t number, const std::map<uint32_t, Shape>& calls) const {
  Diagnosis finding{.kind = Diagnosis::Kind::kOrder, .own = {calls.begin()->second, number}};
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

std::vector<Diagnosis> CollectiveOrder::Disagreements() const {
  std::vector<Diagnosis> findings;
  for (const auto& [key, calls] : calls_) {
    const uint32_t communicator = calls.begin()->second.communicator;
    if (!findings.empty() && findings.back().own.shape.communicator == communicator) continue;
    if (members_.AreTooMany(catalog_.communicator(communicator))) continue;
    if (std::optional<Diagnosis> finding = Disagreement(static_cast<uint32_t>(key), calls))
      findings.push_back(std::move(*finding));
  }
  return findings;
}

}  // namespace libprof
