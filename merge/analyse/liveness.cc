#include "merge/analyse/liveness.h"

#include <chrono>
#include <csignal>

#include "collector/host.h"

namespace libprof {
namespace {

// A beat may be late on a busy host.
constexpr int64_t kLateBeatNs = 3 * Heartbeat::kPeriodNs;
// Ranks that fail together may exit this far apart, as their interpreters shut down.
constexpr int64_t kUnwindingNs = 1'000'000'000;
// For a slow file system, and for another host's time of day.
constexpr int64_t kSilenceNs = 30'000'000'000;

// A process in a container has another pid here, so only a yes means much.
bool IsRunningHere(const ProcessInfo& process) {
  const auto pid = static_cast<pid_t>(process.pid);
  return process.host == HostName() && pid > 0 && kill(pid, 0) == 0;
}

// The kernel shows T for a process that a signal has stopped, and t for one that a debugger has.
bool IsStoppedHere(const ProcessInfo& process) {
  if (!IsRunningHere(process)) return false;
  const std::string status = ReadSmallFile("/proc/" + std::to_string(process.pid) + "/status");
  return status.find("\nState:\tT") != std::string::npos ||
         status.find("\nState:\tt") != std::string::npos;
}

int64_t AgeOf(uint64_t unix_ns) {
  const auto now = std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch());
  return std::max<int64_t>(
      0, TickScale::Clamp(static_cast<double>(now.count()) - static_cast<double>(unix_ns)));
}

}  // namespace

Liveness LivenessOf(const RankTrace& rank) {
  Liveness liveness{.seen_ns = rank.scale.Time(rank.end_ticks)};
  const auto infer_from_silence = [&] {
    liveness.presumed = !IsRunningHere(rank.process);
    liveness.state = liveness.presumed ? RankState::kDied : RankState::kRunning;
    return liveness;
  };
  if (rank.failure_status != 0) {
    liveness.exit_status = rank.failure_status;
    liveness.failed = true;
    liveness.slack_ns = kUnwindingNs;
    return liveness;
  }
  if (rank.finished) liveness.state = RankState::kFinished;
  if (rank.finished) return liveness;
  if (!rank.heartbeat) return infer_from_silence();

  const Heartbeat& heartbeat = *rank.heartbeat;
  liveness.seen_ns = std::max(liveness.seen_ns, rank.scale.Time(heartbeat.ticks));
  liveness.age_ns = AgeOf(heartbeat.unix_ns);
  liveness.slack_ns = 0;
  if (heartbeat.exit_reason == Heartbeat::ExitReason::kAborted)
    liveness.state = RankState::kAborted;
  if (heartbeat.exit_reason == Heartbeat::ExitReason::kExited)
    liveness.exit_status = static_cast<uint8_t>(heartbeat.exit_status);
  if (liveness.EndedItself()) return liveness;

  liveness.slack_ns = kLateBeatNs;
  if ((heartbeat.owner & Heartbeat::kOwnerDied) != 0) return liveness;

  const int64_t flush_ns = TickScale::Clamp(static_cast<double>(heartbeat.flush_ns));
  *liveness.slack_ns += flush_ns;
  if (*liveness.age_ns > kLateBeatNs && IsStoppedHere(rank.process)) {
    liveness.state = RankState::kStopped;
    liveness.seen_ns += *liveness.age_ns;
    return liveness;
  }
  // On another host, a stopped process is as silent as a dead one.
  if (*liveness.age_ns > kSilenceNs + 2 * flush_ns) return infer_from_silence();
  liveness.state = RankState::kRunning;
  return liveness;
}

}  // namespace libprof
