#include "merge/analyse/memory/objects.h"

namespace libprof {
namespace {

constexpr int64_t kLeastPile = 100;

bool Frees(const std::string& function) {
  return function.ends_with("_free") || function.ends_with("_close") ||
         function.ends_with("_disconnect");
}

}  // namespace

void PileFinder::Stock::PassTo(size_t later_part) {
  while (part < later_part) floors.at(++part) = live;
}

bool PileFinder::Stock::PilesUp() {
  PassTo(kParts - 1);
  return live >= kLeastPile && live > floors[3] && floors[3] > floors[2] && floors[2] > floors[1];
}

void PileFinder::Rank::Change(uint32_t site, std::string_view kind, int64_t by) {
  Stock& stock = stocks[site];
  stock.PassTo(std::min<size_t>(seen * kParts / (calls + 1), kParts - 1));
  if (by > 0) stock.kind = kind;
  stock.live = std::max<int64_t>(stock.live + by, 0);
  stock.floors.at(stock.part) = std::min(stock.floors.at(stock.part), stock.live);
}

PileFinder::PileFinder(const Run& run, const Catalog& catalog)
    : catalog_(catalog), ranks_(run.ranks.size()) {
  for (size_t at = 0; at < ranks_.size(); ++at) {
    for (const ThreadTrace& thread : run.ranks[at].threads) {
      for (const ChunkPlace& chunk : thread.chunks) ranks_[at].calls += chunk.calls;
    }
  }
}

void PileFinder::OnEvent(uint32_t rank, const RunEvent& event) {
  Rank& own = ranks_[rank];
  for (const PollCount& polls : event.polls) own.seen += polls.calls;
  if (event.kind == Event::Kind::kCall) ++own.seen;
  if (event.kind == Event::Kind::kUnfinished) return;
  for (const Step& step : event.steps) AddStep(step, own);
}

void PileFinder::AddStep(const Step& step, Rank& rank) const {
  constexpr auto kObjects = std::to_array<std::string_view>({"communicator", "window", "file"});
  const Shape& shape = step.shape;
  if (step.stage == Step::Stage::kPosted) return rank.Change(shape.site, "request", 1);
  if (step.stage == Step::Stage::kCompleted) return rank.Change(shape.site, "", -1);
  if (shape.action == Action::kHold) {
    rank.origins[shape.tag] = shape.site;
    rank.Change(shape.site,
                catalog_.FunctionAt(shape.site).starts_with("MPI_Type") ? "datatype" : "request",
                1);
  } else if (shape.action == Action::kLetGo) {
    if (const auto origin = rank.origins.find(shape.tag); origin != rank.origins.end())
      rank.Change(origin->second, "", -1);
  } else if (shape.action == Action::kCreate) {
    rank.communicators[shape.communicator] = shape.site;
    rank.Change(shape.site,
                kObjects.at(static_cast<size_t>(catalog_.communicator(shape.communicator).kind)),
                1);
  } else if (shape.action == Action::kNone && shape.communicator != 0 &&
             Frees(catalog_.FunctionAt(shape.site))) {
    const auto made = rank.communicators.find(shape.communicator);
    if (made == rank.communicators.end()) return;
    rank.Change(made->second, "", -1);
    rank.communicators.erase(made);
  }
}

std::vector<Pile> PileFinder::Finish(SourceNames& names) const {
  std::map<uint32_t, Pile> by_site;
  for (uint32_t rank = 0; rank < ranks_.size(); ++rank) {
    for (auto [site, stock] : ranks_[rank].stocks) {
      if (!stock.PilesUp()) continue;
      Pile& pile = by_site[site];
      if (pile.ranks.empty()) pile = {stock.kind, catalog_.FunctionAt(site), names.OfSite(site)};
      pile.ranks.push_back(rank);
      pile.count = std::max(pile.count, static_cast<uint64_t>(stock.live));
    }
  }
  std::vector<Pile> piles;
  piles.reserve(by_site.size());
  for (auto& [site, pile] : by_site) piles.push_back(std::move(pile));
  std::ranges::stable_sort(piles, std::greater(), &Pile::count);
  return piles;
}

}  // namespace libprof
