#include "preload/mpi/progress_sources.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "collector/own_thread.h"
#include "preload/mpi/session.h"

namespace libprof::mpi {
namespace {

std::atomic<bool> has_keyvals = false;

// Once it is set, this is the watcher's alone. It is never destroyed.
struct Watched {
  Session& session;
  std::vector<pid_t> mpi_threads;
}* watched = nullptr;

uint32_t CountCallers() {
  if (!watched->session.concurrent) return 0;
  const size_t all = CountProgramThreads();
  std::erase_if(watched->mpi_threads,
                [](pid_t thread) { return syscall(SYS_tgkill, getpid(), thread, 0) != 0; });
  // Where the kernel does not say, there may be any number.
  const size_t others = watched->mpi_threads.size();
  return all > others ? static_cast<uint32_t>(all - others) : UINT32_MAX;
}

ProgressSources ReadProgressSources() {
  const size_t sends = watched->session.requests.CountSends();
  return {.threads = CountCallers(),
          .has_keyvals = has_keyvals ? uint16_t{1} : uint16_t{0},
          .open_sends = static_cast<uint16_t>(std::min<size_t>(sends, UINT16_MAX))};
}

}  // namespace

void WatchProgressSources(Session& session, std::vector<pid_t> mpi_threads) {
  watched = new Watched{session, std::move(mpi_threads)};
  session.file->WatchProgressSources(ReadProgressSources);
}

void NoteKeyvals() noexcept { has_keyvals = true; }

}  // namespace libprof::mpi
