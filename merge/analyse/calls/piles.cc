#include "merge/analyse/calls/piles.h"

namespace libprof {

PileFinder::PileFinder(const RankTrace& rank, const Catalog& catalog)
    : rank_(rank), catalog_(catalog), stocks_(rank.sites.size()) {
  for (const ThreadTrace& thread : rank.threads) {
    for (const ChunkEntry& chunk : thread.chunks) calls_ += chunk.calls;
  }
}

inline void PileFinder::Stock::PassTo(size_t later_part) {
  while (part < later_part) floors.at(++part) = live;
}

inline void PileFinder::Make(uint32_t site_index, Pile::Kind kind) {
  Stock& stock = stocks_[site_index];
  stock.PassTo(part_);
  stock.kind = kind;
  ++stock.live;
}

inline void PileFinder::Free(uint32_t site_index) {
  Stock& stock = stocks_[site_index];
  stock.PassTo(part_);
  stock.live = std::max<int64_t>(stock.live - 1, 0);
  stock.floors[part_] = std::min(stock.floors[part_], stock.live);
}

void PileFinder::Add(const Slice& slice) {
  for (const Polls& polls : slice.polls) seen_ += polls.calls;
  if (slice.kind == EventKind::kCall) ++seen_;
  while (part_ + 1 < kParts && seen_ * kParts >= (part_ + 1) * (calls_ + 1)) ++part_;
  for (const Operation& operation : slice.operations) {
    const DefinedShape& shape = *operation.shape;
    if (operation.stage == Operation::Stage::kPosted) {
      Make(shape.site_index, Pile::Kind::kRequest);
    } else if (operation.stage == Operation::Stage::kCompleted) {
      Free(shape.site_index);
    } else if (operation.stage == Operation::Stage::kWhole &&
               (shape.action >= Action::kCreate ||
                (shape.action == Action::kNone && shape.communicator != 0))) {
      AddObject(shape);
    }
  }
}

void PileFinder::AddObject(const DefinedShape& shape) {
  const Effect effect = catalog_.InfoAt(shape.site).effect;
  if (shape.action == Action::kHold) {
    origins_[shape.tag] = shape.site_index;
    Make(shape.site_index,
         effect == Effect::kMakesDatatype ? Pile::Kind::kDatatype : Pile::Kind::kRequest);
  } else if (shape.action == Action::kLetGo) {
    if (const auto origin = origins_.find(shape.tag); origin != origins_.end())
      Free(origin->second);
  } else if (shape.action == Action::kCreate) {
    constexpr std::array kKinds{Pile::Kind::kCommunicator, Pile::Kind::kWindow, Pile::Kind::kFile};
    communicators_[shape.communicator] = shape.site_index;
    Make(shape.site_index,
         kKinds.at(static_cast<size_t>(catalog_.communicator(shape.communicator).kind)));
  } else if (shape.action == Action::kNone && effect == Effect::kFreesObject) {
    const auto made = communicators_.find(shape.communicator);
    if (made == communicators_.end()) return;
    Free(made->second);
    communicators_.erase(made);
  }
}

std::vector<Pile> PileFinder::Finish() {
  constexpr int64_t kLeastPile = 100;
  std::vector<Pile> piles;
  for (size_t at = 0; at < stocks_.size(); ++at) {
    Stock& stock = stocks_[at];
    stock.PassTo(kParts - 1);
    const auto& floors = stock.floors;
    if (stock.live >= kLeastPile && stock.live > floors[3] && floors[3] > floors[2] &&
        floors[2] > floors[1])
      piles.push_back({stock.kind, rank_.sites[at], {}, static_cast<uint64_t>(stock.live)});
  }
  return piles;
}

void MergePiles(uint32_t rank, const std::vector<Pile>& own, std::map<uint32_t, Pile>& by_site) {
  for (const Pile& pile : own) {
    Pile& all = by_site.try_emplace(pile.site, pile).first->second;
    all.ranks.insert(std::ranges::upper_bound(all.ranks, rank), rank);
    all.count = std::max(all.count, pile.count);
  }
}

}  // namespace libprof
