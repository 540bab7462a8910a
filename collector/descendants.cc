#include "collector/descendants.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "collector/task_file.h"
#include "collector/watcher.h"
#include "proto/usage.h"

namespace libprof {

std::string_view Descendants::ReadFile(pid_t pid, const std::string& name) {
  return TaskFile(proc_ + "/" + std::to_string(pid) + "/" + name).Read(buffer_);
}

std::optional<ProcStat> Descendants::ReadStat(pid_t pid) {
  return ParseProcStat(ReadFile(pid, "stat"));
}

// What is resident, less files and shared memory.
std::optional<int64_t> Descendants::ReadAnonymous(pid_t pid) {
  const std::optional<ProcStatm> sizes = ParseProcStatm(ReadFile(pid, "statm"));
  if (!sizes || sizes->resident == 0) return std::nullopt;
  return static_cast<int64_t>(sizes->resident - std::min(sizes->shared, sizes->resident));
}

bool Descendants::IsTraced(pid_t pid) {
  return std::ranges::any_of(
      TaskFile(proc_ + "/" + std::to_string(pid) + "/task").ListNumbers(), [&](pid_t thread) {
        return ReadFile(pid, "task/" + std::to_string(thread) + "/comm").starts_with(kWatcherName);
      });
}

// Finds the parent of every process on the host. Not every kernel lists a thread's children, and
// with many threads those lists are no cheaper to read. An unrelated process never becomes a
// descendant, so its parent is read again only now and then, in case its pid has been reused
// between two readings.
void Descendants::FindParents() {
  constexpr uint32_t kReadingsToForget = 256;
  ++readings_;
  auto entry = parents_.begin();
  for (const pid_t pid : TaskFile(proc_).ListNumbers()) {
    while (entry != parents_.end() && entry->first < pid) entry = parents_.erase(entry);
    const bool is_listed = entry != parents_.end() && entry->first == pid;
    if (!is_listed) entry = parents_.emplace_hint(entry, pid, 0);
    if (!is_listed || (static_cast<uint32_t>(pid) + readings_) % kReadingsToForget == 0)
      entry->second = ReadStat(pid).value_or(ProcStat()).parent;
    ++entry;
  }
  parents_.erase(entry, parents_.end());
}

// Nothing if it has gone.
std::optional<Descendants::Known> Descendants::Visit(pid_t pid, Sum& sum) {
  const std::optional<ProcStat> stat = ReadStat(pid);
  if (!stat) return std::nullopt;
  parents_[pid] = stat->parent;
  const auto found = known_.find(pid);
  const bool is_same = found != known_.end() && found->second.stat.start_ticks == stat->start_ticks;
  const Known before = is_same ? found->second : Known();
  Known now{.stat = *stat,
            .is_new = !is_same || before.stat.is_forked != stat->is_forked,
            .is_traced = before.is_traced || (stat->threads > 1 && IsTraced(pid))};
  has_seen_traced_ = has_seen_traced_ || now.is_traced;
  if (now.is_traced) return now;
  seen_ns_ += stat->cpu_ns - std::min(before.stat.cpu_ns, stat->cpu_ns);
  sum.cpu_ns += stat->cpu_ns + stat->reaped_cpu_ns;
  const std::optional<int64_t> anonymous = stat->state == 'Z' ? std::nullopt : ReadAnonymous(pid);
  if (!anonymous) return now;
  // Until its first walk, all memory of a forked process is taken to be shared with its parent.
  if (!now.is_new) now.beyond_anonymous = before.beyond_anonymous;
  if (now.is_new && stat->is_forked) now.beyond_anonymous = -*anonymous;
  now.beyond_anonymous = std::max(now.beyond_anonymous, -*anonymous);
  ++sum.count;
  sum.bytes += static_cast<uint64_t>(*anonymous + now.beyond_anonymous);
  return now;
}

std::optional<Descendants::Sum> Descendants::Read(uint64_t reaped_ns) {
  // /proc may belong to another pid namespace than the process does.
  std::error_code ignored;
  const uint64_t self =
      NumberAfter("", std::filesystem::read_symlink(proc_ + "/self", ignored).string());
  if (self == kNoReading) return std::nullopt;
  FindParents();
  std::vector<std::pair<pid_t, pid_t>> by_parent;
  by_parent.reserve(parents_.size());
  for (const auto& [pid, parent] : parents_) by_parent.emplace_back(parent, pid);
  std::ranges::sort(by_parent);
  Sum sum{.cpu_ns = reaped_ns};
  std::map<pid_t, Known> known;
  for (std::vector<pid_t> rest{static_cast<pid_t>(self)}; !rest.empty();) {
    const pid_t ancestor = rest.back();
    rest.pop_back();
    const auto first = std::ranges::lower_bound(by_parent, std::pair(ancestor, 0));
    const auto last = std::ranges::lower_bound(by_parent, std::pair(ancestor + 1, 0));
    for (const auto& [parent, pid] : std::span(first, last)) {
      if (known.contains(pid)) continue;
      const std::optional<Known> child = Visit(pid, sum);
      if (!child) continue;
      known[pid] = *child;
      if (const auto own = known.find(ancestor); own != known.end())
        own->second.has_children = true;
      if (!child->is_traced) rest.push_back(pid);
    }
  }
  known_ = std::move(known);
  // The kernel's sums include the children that started and ended between two readings. But they
  // also include traced children, and they lack children that nobody waited for. So the larger of
  // the two counts is taken, and the kernel's only if no child was traced.
  sum.cpu_ns = cpu_ns_ = std::max({cpu_ns_, seen_ns_, has_seen_traced_ ? 0 : sum.cpu_ns});
  return sum;
}

// A new process is skipped, since it may still use its parent's page tables, as after vfork. A
// process with children is skipped too: the pages that it shares with them are not charged to them,
// and so must stay charged to it.
void Descendants::Walk(const std::function<bool()>& must_stop) {
  for (auto& [pid, known] : known_) {
    if (must_stop()) return;
    if (known.is_new || known.is_traced || known.has_children) continue;
    const std::string_view totals = ReadFile(pid, "smaps_rollup");
    const uint64_t own = NumberAfter("Private_Dirty:", totals, kKib);
    const uint64_t anonymous = NumberAfter("Anonymous:", totals, kKib);
    if (own == kNoReading || anonymous == kNoReading) continue;
    known.beyond_anonymous = static_cast<int64_t>(own) - static_cast<int64_t>(anonymous);
  }
}

}  // namespace libprof
