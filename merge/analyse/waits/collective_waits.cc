#include "merge/analyse/waits/collective_waits.h"

#include "proto/hash.h"

namespace libprof {
namespace {

constexpr size_t kMaxHeld = size_t{1} << 18;
constexpr size_t kMaxSpare = 256;

bool HasData(uint64_t bytes) { return bytes != 0 && bytes != kNoBytes; }

}  // namespace

void CollectiveWaits::Share(Courier& courier) {
  team_ = &courier.team();
  route_ = courier.AddRoute<Part>([this](const Part& part) { Add(part); });
}

void CollectiveWaits::OnStep(uint32_t rank, const RunEvent& event, const Step& step) {
  const Shape& shape = step.shape;
  const uint32_t lane = lanes_.OfThread(rank, event.thread);
  Part part;
  if (step.stage == Step::Stage::kCompleted) {
    const auto posted = posted_[rank].find(step.request);
    if (posted == posted_[rank].end()) return;
    part = posted->second;
    posted_[rank].erase(posted);
  } else {
    if (!step.number || shape.communicator == 0) return;
    const Catalog::Communicator& communicator = catalog_.communicator(shape.communicator);
    const bool needs_all = roles_.At(shape.site) == Role::kAllToAll;
    part = {.key = HashWords({communicator.key, *step.number}),
            .group = static_cast<uint32_t>(HashWords({communicator.key})) | 1,
            .members = communicator.size,
            .entry_ns = event.begin_ns,
            .entry_lane = lane,
            .needs_all = needs_all,
            .is_barrier = needs_all && catalog_.FunctionAt(shape.site) == "MPI_Barrier",
            .is_rooted = shape.peer != kNoPeer,
            .is_root = shape.peer == static_cast<int32_t>(run_.ranks[rank].process.rank),
            .gives = HasData(shape.bytes),
            .gets = HasData(shape.received_bytes)};
    if (step.stage == Step::Stage::kPosted) {
      posted_[rank][step.request] = part;
      return;
    }
  }
  part.lane = lane;
  if (step.outcome == Outcome::kDone && !IsPoll(roles_.At(SpanOf(event).site)))
    part.call = SpanOf(event);
  const uint32_t owner = team_->OwnerOf(part.key >> 32, uint64_t{1} << 32);
  if (owner != team_->member()) return route_(owner, part);
  Add(part);
}

void CollectiveWaits::Add(const Part& part) {
  size_t members = part.members;
  if (members >= run_.world_size) {
    members -= std::min(members, run_.missing_ranks.size() + run_.unlisted_ranks.size());
  }
  if (members <= 1) return;
  const auto [entry, added] = open_.try_emplace(part.key);
  Open& open = entry.value();
  if (added) open.age = opened_++;
  if (added && !spare_.empty()) {
    open.parts = std::move(spare_.back());
    spare_.pop_back();
  }
  open.parts.push_back(part);
  ++held_;
  if (open.parts.size() >= members) {
    Close(open.parts);
    open_.erase(entry);
  } else if (held_ > std::max(kMaxHeld, 64 * run_.ranks.size())) {
    // A member that has stopped, or has no trace, leaves all later ones open.
    CloseOlder(opened_ - open_.size() / 2);
  }
}

void CollectiveWaits::CloseOlder(uint64_t age) {
  std::vector<std::pair<uint64_t, uint64_t>> keys;  // With their ages.
  for (const auto& [key, open] : open_) {
    if (open.age < age) keys.emplace_back(open.age, key);
  }
  std::ranges::sort(keys);
  for (const auto& entry : keys) {
    Close(open_.at(entry.second).parts);
    open_.erase(entry.second);
  }
}

void CollectiveWaits::Close(std::vector<Part>& parts) {
  if (std::ranges::all_of(parts, &Part::is_rooted)) {
    SettleRooted(parts);
  } else {
    SettleAll(parts);
  }
  held_ -= parts.size();
  parts.clear();
  if (spare_.size() < kMaxSpare) spare_.push_back(std::move(parts));
}

// Those who get data wait for the root, and a root that gets data for the first who gives any.
void CollectiveWaits::SettleRooted(const std::vector<Part>& parts) {
  const auto root = std::ranges::find_if(parts, &Part::is_root);
  if (root == parts.end()) return;
  const Part* first = nullptr;
  for (const Part& part : parts) {
    if (part.is_root) continue;
    if (part.gets) AddWait(part, *root, 0);
    if (part.gives && (first == nullptr || part.Entry() < first->Entry())) first = &part;
  }
  if (first != nullptr && root->gets) AddWait(*root, *first, 0);
}

void CollectiveWaits::SettleAll(const std::vector<Part>& parts) {
  const Part& last = *std::ranges::max_element(parts, {}, &Part::Entry);
  const bool moves_data = std::ranges::any_of(parts, &Part::gets);
  for (const Part& part : parts) {
    if (moves_data && !part.gets) continue;
    // One that returned before the last had come did not need it, as in a scan or among neighbours.
    // Where it must have, the clocks are off.
    if (last.entry_ns <= part.call.end_ns || (part.needs_all && moves_data) || part.is_barrier)
      AddWait(part, last, part.group);
  }
}

void CollectiveWaits::AddWait(const Part& part, const Part& cause, uint32_t group) {
  if (part.call.site == 0) return;
  waits_.Add({part.call.begin_ns, std::min(cause.entry_ns, part.call.end_ns), part.lane,
              cause.entry_lane, group, WaitKind::kCollective});
}

}  // namespace libprof
