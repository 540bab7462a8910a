#include "merge/analyse/life.h"

#include <sys/utsname.h>

#include <chrono>
#include <csignal>
#include <fstream>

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
  utsname names{};
  return uname(&names) == 0 && process.host == names.nodename && pid > 0 && kill(pid, 0) == 0;
}

// By a signal or a debugger.
bool IsStoppedHere(const ProcessInfo& process) {
  if (!IsRunningHere(process)) return false;
  std::ifstream file("/proc/" + std::to_string(process.pid) + "/stat");
  const std::string fields{std::istreambuf_iterator<char>(file), {}};
  const std::string state = fields.substr(fields.rfind(')') + 1, 2);
  return state == " T" || state == " t";
}

int64_t AgeOf(uint64_t unix_ns) {
  const auto now = std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch());
  return std::max<int64_t>(
      0, TickScale::Clamp(static_cast<double>(now.count()) - static_cast<double>(unix_ns)));
}

}  // namespace

Life LifeOf(const RankTrace& rank) {
  Life life{.seen_ns = rank.scale.Time(rank.end_ticks)};
  const auto judge_silence = [&] {
    life.presumed = !IsRunningHere(rank.process);
    life.state = life.presumed ? RankState::kDied : RankState::kRunning;
    return life;
  };
  if (rank.failure_status != 0) {
    life.exit_status = rank.failure_status;
    life.failed = true;
    life.slack_ns = kUnwindingNs;
    return life;
  }
  if (rank.finished) life.state = RankState::kFinished;
  if (rank.finished) return life;
  if (!rank.heartbeat) return judge_silence();

  const Heartbeat& heartbeat = *rank.heartbeat;
  life.seen_ns = std::max(life.seen_ns, rank.scale.Time(heartbeat.ticks));
  life.age_ns = AgeOf(heartbeat.unix_ns);
  life.slack_ns = 0;
  if (heartbeat.exit_reason == Heartbeat::ExitReason::kAborted) life.state = RankState::kAborted;
  if (heartbeat.exit_reason == Heartbeat::ExitReason::kExited)
    life.exit_status = static_cast<uint8_t>(heartbeat.exit_status);
  if (life.EndedItself()) return life;

  life.slack_ns = kLateBeatNs;
  if ((heartbeat.owner & Heartbeat::kOwnerDied) != 0) return life;

  const int64_t flush_ns = TickScale::Clamp(static_cast<double>(heartbeat.flush_ns));
  *life.slack_ns += flush_ns;
  if (*life.age_ns > kLateBeatNs && IsStoppedHere(rank.process)) {
    life.state = RankState::kStopped;
    life.seen_ns += *life.age_ns;
    return life;
  }
  // On another host, a stopped process is as silent as a dead one.
  if (*life.age_ns > kSilenceNs + 2 * flush_ns) return judge_silence();
  life.state = RankState::kRunning;
  return life;
}

}  // namespace libprof
