#include "merge/analyse/calls/object_leaks.h"

namespace libprof {

ObjectLeakFinder::ObjectLeakFinder(const RankTrace& rank, const Catalog& catalog)
    : rank_(rank), catalog_(catalog), by_site_(rank.sites.size()) {
  for (const ThreadTrace& thread : rank.threads) {
    for (const ChunkEntry& chunk : thread.chunks) calls_ += chunk.calls;
  }
}

inline void ObjectLeakFinder::LiveObjects::PassTo(size_t later_part) {
  while (part < later_part) floors.at(++part) = live;
}

inline void ObjectLeakFinder::Make(uint32_t site_index, ObjectLeak::Kind kind) {
  LiveObjects& objects = by_site_[site_index];
  objects.PassTo(part_);
  objects.kind = kind;
  ++objects.live;
}

inline void ObjectLeakFinder::Free(uint32_t site_index) {
  LiveObjects& objects = by_site_[site_index];
  objects.PassTo(part_);
  objects.live = std::max<int64_t>(objects.live - 1, 0);
  objects.floors[part_] = std::min(objects.floors[part_], objects.live);
}

void ObjectLeakFinder::Add(const Slice& slice) {
  for (const Polls& polls : slice.polls) seen_ += polls.calls;
  if (slice.kind == EventKind::kCall) ++seen_;
  while (part_ + 1 < kParts && seen_ * kParts >= (part_ + 1) * (calls_ + 1)) ++part_;
  for (const Operation& operation : slice.operations) {
    const DefinedShape& shape = *operation.shape;
    if (operation.stage == Operation::Stage::kPosted) {
      Make(shape.site_index, ObjectLeak::Kind::kRequest);
    } else if (operation.stage == Operation::Stage::kCompleted) {
      Free(shape.site_index);
    } else if (operation.stage == Operation::Stage::kWhole &&
               (shape.action >= Action::kCreate ||
                (shape.action == Action::kNone && shape.communicator != 0))) {
      AddObject(shape);
    }
  }
}

void ObjectLeakFinder::AddObject(const DefinedShape& shape) {
  const Effect effect = catalog_.InfoAt(shape.site).effect;
  if (shape.action == Action::kHold) {
    origins_[shape.tag] = shape.site_index;
    Make(shape.site_index, effect == Effect::kMakesDatatype ? ObjectLeak::Kind::kDatatype
                                                            : ObjectLeak::Kind::kRequest);
  } else if (shape.action == Action::kLetGo) {
    if (const auto origin = origins_.find(shape.tag); origin != origins_.end())
      Free(origin->second);
  } else if (shape.action == Action::kCreate) {
    constexpr std::array kKinds{ObjectLeak::Kind::kCommunicator, ObjectLeak::Kind::kWindow,
                                ObjectLeak::Kind::kFile};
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

std::vector<ObjectLeak> ObjectLeakFinder::Finish() {
  constexpr int64_t kLeastLeaked = 100;
  std::vector<ObjectLeak> object_leaks;
  for (size_t at = 0; at < by_site_.size(); ++at) {
    LiveObjects& objects = by_site_[at];
    objects.PassTo(kParts - 1);
    const auto& floors = objects.floors;
    if (objects.live >= kLeastLeaked && objects.live > floors[3] && floors[3] > floors[2] &&
        floors[2] > floors[1])
      object_leaks.push_back(
          {objects.kind, rank_.sites[at], {}, static_cast<uint64_t>(objects.live)});
  }
  return object_leaks;
}

void MergeObjectLeaks(uint32_t rank, const std::vector<ObjectLeak>& own,
                      std::map<uint32_t, ObjectLeak>& by_site) {
  for (const ObjectLeak& leak : own) {
    ObjectLeak& all = by_site.try_emplace(leak.site, leak).first->second;
    all.ranks.insert(std::ranges::upper_bound(all.ranks, rank), rank);
    all.count = std::max(all.count, leak.count);
  }
}

}  // namespace libprof
