#include "merge/cli/command_monitor.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <utility>

#include "collector/outside_record.h"
#include "proto/settings.h"

namespace libprof {
namespace {

// Returns whether the record is kept. If prof is killed, it stays as a killed rank's would.
bool RecordCommand(int socket, pid_t pid, const std::vector<std::string>& command,
                   const TraceWatch& watch) {
  constexpr int kLongestPauseMs = 30'000;
  OutsideRecord& record = *new OutsideRecord(kDirSetting.Read(), pid, command);
  pollfd from_prof{.fd = socket, .events = POLLIN};
  bool ended = false;
  // Less and less often, since each look lists a folder that may be on a shared file system.
  for (int pause_ms = 50; !ended; pause_ms = std::min(pause_ms + pause_ms / 4, kLongestPauseMs)) {
    ended = poll(&from_prof, 1, pause_ms) > 0;
    if (ChildEnd end; ended && recv(socket, &end, sizeof end, 0) == sizeof end)
      record.End(end.status, end.usage);
    if (watch.NewRuns().empty()) continue;
    record.Remove();
    return false;
  }
  return true;
}

}  // namespace

CommandMonitor::CommandMonitor(pid_t command_pid, const std::vector<std::string>& command,
                               const TraceWatch& watch) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) return;
  pid_ = fork();
  socket_ = ends[pid_ == 0 ? 1 : 0];
  close(ends[pid_ == 0 ? 0 : 1]);
  if (pid_ != 0) return;
  try {
    _exit(RecordCommand(socket_, command_pid, command, watch) ? 0 : 1);
  } catch (const std::exception&) {
    _exit(1);  // prof then says that there is no trace, and where.
  }
}

CommandMonitor::~CommandMonitor() { close(socket_); }

bool CommandMonitor::End(const ChildEnd& end) {
  if (pid_ < 0) return false;
  send(socket_, &end, sizeof end, MSG_NOSIGNAL);
  int status = 0;
  return waitpid(std::exchange(pid_, -1), &status, 0) > 0 && status == 0;
}

}  // namespace libprof
