#include "collector/memory_group.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace libprof {
namespace {

constexpr uint64_t kDetailsPeriodNs = 1'000'000'000;

// The path on the line that has these controllers. Version 2's line has none.
std::optional<std::string_view> PathAfter(std::string_view controllers, std::string_view text) {
  const size_t at = text.find(controllers);
  if (at == std::string_view::npos) return std::nullopt;
  text.remove_prefix(at + controllers.size());
  return text.substr(0, text.find('\n'));
}

}  // namespace

MemoryGroup::MemoryGroup(std::string_view membership, const std::string& root,
                         uint64_t host_total) {
  std::optional<std::string_view> own = PathAfter(":memory:/", membership);
  is_v1_ = own.has_value();
  if (!own) own = PathAfter("0::/", membership);
  if (!own) return;
  // A container may have its own group mounted as the top, and then none of the others exists.
  const std::filesystem::path top = is_v1_ ? root + "/memory" : root;
  std::filesystem::path tightest;
  KernelFile::Buffer buffer;
  for (std::filesystem::path path = *own;; path = path.parent_path()) {
    KernelFile file(top / path / (is_v1_ ? "memory.limit_in_bytes" : "memory.max"));
    if (const uint64_t limit = NumberAfter("", file.Read(buffer));
        limit < host_total && limit <= limit_) {
      limit_ = limit;
      tightest = top / path;
    }
    if (!path.has_relative_path()) break;
  }
  if (limit_ == kNoReading) return;
  used_.emplace(tightest / (is_v1_ ? "memory.usage_in_bytes" : "memory.current"));
  details_.emplace(tightest / "memory.stat");
  if (!is_v1_) {
    events_.emplace(tightest / "memory.events");
    return;
  }
  folder_ = tightest;
  refusals_[0].emplace(tightest / "memory.failcnt");
  refusals_[1].emplace(tightest / "memory.memsw.failcnt");
}

// Version 1 of cgroups counts a kill only in the victim's own group, and Slurm gives each task a
// group. Those groups are many, so they are read only after the limit has been hit. That is checked
// once a second, and at once when the use has fallen, as it does after a kill.
uint64_t MemoryGroup::CountKillsBelow(uint64_t used, uint64_t now_ns,
                                      KernelFile::Buffer& buffer) noexcept {
  const bool has_fallen = std::exchange(last_used_, used) > used + limit_ / 200;
  if (now_ns < count_ns_ && !has_fallen) return kills_;
  count_ns_ = now_ns + kDetailsPeriodNs;
  uint64_t refusals = 0;
  for (std::optional<KernelFile>& file : refusals_) {
    if (const uint64_t count = NumberAfter("", file->Read(buffer)); count != kNoReading)
      refusals += count;
  }
  // A kill may come a moment after the refusal that we have seen.
  const bool is_new = std::exchange(counted_refusals_, refusals) != refusals;
  if (!std::exchange(was_refused_, is_new) && !is_new) return kills_;
  try {
    std::vector<std::filesystem::path> groups{folder_};
    std::error_code error;
    for (std::filesystem::recursive_directory_iterator entry(folder_, error), end; entry != end;
         entry.increment(error)) {
      if (entry->is_directory(error)) groups.push_back(*entry);
    }
    for (const std::filesystem::path& group : groups) {
      const uint64_t kills =
          NumberAfter("oom_kill ", KernelFile(group / "memory.oom_control").Read(buffer));
      if (kills != kNoReading) kills_by_group_[group] = std::max(kills_by_group_[group], kills);
    }
  } catch (const std::exception&) {
    return kills_;
  }
  uint64_t sum = 0;
  for (const auto& [group, kills] : kills_by_group_) sum += kills;
  return kills_by_group_.empty() ? kNoReading : sum;
}

void MemoryGroup::Read(UsageReading& reading, KernelFile::Buffer& buffer) noexcept {
  const uint64_t used = used_ ? NumberAfter("", used_->Read(buffer)) : kNoReading;
  if (used == kNoReading) return;
  if (is_v1_) kills_ = CountKillsBelow(used, reading.monotonic_ns, buffer);
  // Reading memory.stat makes the kernel visit every processor, so it is read once a second. Near
  // the limit, where the file cache shrinks quickly, it is read every time.
  if (reading.monotonic_ns >= details_ns_ || used >= limit_ - limit_ / 10) {
    details_ns_ = reading.monotonic_ns + kDetailsPeriodNs;
    const std::string_view details = details_->Read(buffer);
    const uint64_t active = NumberAfter(is_v1_ ? "total_active_file " : "active_file ", details);
    const uint64_t idle = NumberAfter(is_v1_ ? "total_inactive_file " : "inactive_file ", details);
    cache_ = active != kNoReading && idle != kNoReading ? active + idle : 0;
    if (!is_v1_) kills_ = NumberAfter("oom_kill ", events_->Read(buffer));
  }
  reading.group_used = used - std::min(cache_, used);
  reading.group_kills = kills_;
}

}  // namespace libprof
