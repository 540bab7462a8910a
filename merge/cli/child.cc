#include "merge/cli/child.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <system_error>

#include "merge/base/error.h"
#include "merge/base/programs.h"

namespace libprof {
namespace {

sigset_t Only(int signal) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, signal);
  return set;
}

int Require(int result) {
  if (result >= 0) return result;
  throw Error("cannot start a process: " + std::generic_category().message(errno) +
              ".\nCheck your limits with `ulimit -a`.");
}

// A second process in our group, which tells a signal to the whole group from one to prof alone.
// The command has had the first kind already, and launchers take a repeat as an order to quit
// without cleaning up.
class Witness {
 public:
  // All signals must be blocked.
  Witness() {
    std::array<int, 2> ends{};
    Require(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()));
    pid_ = Require(fork());
    socket_ = ends[pid_ == 0 ? 1 : 0];
    close(ends[pid_ == 0 ? 0 : 1]);
    if (pid_ == 0) Serve();
  }
  Witness(const Witness&) = delete;
  Witness& operator=(const Witness&) = delete;
  ~Witness() {
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
    close(socket_);
  }

  bool AlsoGot(int signal) const {
    // The group may have been stopped, and only prof continued. A repeat of this one is harmless.
    if (signal == SIGCONT) {
      kill(pid_, SIGCONT);
      return false;
    }
    int got = 0;
    return send(socket_, &signal, sizeof signal, MSG_NOSIGNAL) > 0 &&
           recv(socket_, &got, sizeof got, 0) > 0 && got == signal;
  }

 private:
  [[noreturn]] void Serve() const {
    // Batch systems signal a job's processes one after another.
    constexpr timespec kPatience{.tv_sec = 0, .tv_nsec = 50'000'000};
    for (int signal = 0; recv(socket_, &signal, sizeof signal, 0) > 0;) {
      const sigset_t wanted = Only(signal);
      const int got = sigtimedwait(&wanted, nullptr, &kPatience);
      send(socket_, &got, sizeof got, MSG_NOSIGNAL);
    }
    _exit(0);
  }

  pid_t pid_;
  int socket_;
};

void Raise(int signal) {
  const sigset_t set = Only(signal);
  std::signal(signal, SIG_DFL);
  raise(signal);
  sigprocmask(SIG_UNBLOCK, &set, nullptr);
  sigprocmask(SIG_BLOCK, &set, nullptr);
}

void Await(pid_t child, const Witness& witness, const sigset_t& all, ChildEnd& end) {
  while (true) {
    const int signal = sigwaitinfo(&all, nullptr);
    if (signal != SIGCHLD) {
      if (signal > 0 && !witness.AlsoGot(signal)) kill(child, signal);
      end.was_told_to_end |=
          signal == SIGINT || signal == SIGTERM || signal == SIGHUP || signal == SIGQUIT;
      continue;
    }
    if (wait4(child, &end.status, WNOHANG | WUNTRACED, &end.usage) != child) continue;
    if (!WIFSTOPPED(end.status)) return;
    // The shell must see its job stop. But whoever sent SIGSTOP would continue only the command.
    if (WSTOPSIG(end.status) != SIGSTOP) Raise(WSTOPSIG(end.status));
  }
}

}  // namespace

ChildEnd RunChild(const std::vector<std::string>& command,
                  const std::function<void(pid_t)>& on_start) {
  sigset_t all;
  sigfillset(&all);
  // As they were before the first child.
  static const sigset_t inherited = [&] {
    sigset_t before;
    sigprocmask(SIG_BLOCK, &all, &before);
    return before;
  }();
  // While it is ignored, the kernel throws the child's status away.
  static const auto on_child = std::signal(SIGCHLD, SIG_DFL);
  const Witness witness;

  std::array<int, 2> failure{};
  Require(pipe2(failure.data(), O_CLOEXEC));
  const pid_t parent = getpid();
  const pid_t child = Require(fork());
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent) _exit(1);
    std::signal(SIGCHLD, on_child);
    sigprocmask(SIG_SETMASK, &inherited, nullptr);
    const int error = Become(command);
    _exit(write(failure[1], &error, sizeof error) > 0 ? 0 : 1);
  }
  close(failure[1]);
  ChildEnd end;
  if (read(failure[0], &end.error, sizeof end.error) <= 0) end.error = 0;
  close(failure[0]);
  if (end.error == 0) on_start(child);
  Await(child, witness, all, end);
  return end;
}

bool RunUnlessTold(const std::function<void()>& work) {
  sigset_t awaited = Only(SIGCHLD);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT}) {
    struct sigaction action {};
    if (sigaction(signal, nullptr, &action) == 0 && action.sa_handler != SIG_IGN)
      sigaddset(&awaited, signal);
  }
  const pid_t worker = Require(fork());
  if (worker == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    work();
    _exit(0);
  }
  bool was_told = false;
  while (waitpid(worker, nullptr, WNOHANG) == 0) {
    const int signal = sigwaitinfo(&awaited, nullptr);
    if (signal <= 0 || signal == SIGCHLD) continue;
    was_told = true;
    kill(worker, SIGKILL);
  }
  return was_told;
}

int EndLike(int status) {
  if (!WIFSIGNALED(status)) return WEXITSTATUS(status);
  // Our core would replace the command's.
  const rlimit none{};
  setrlimit(RLIMIT_CORE, &none);
  prctl(PR_SET_DUMPABLE, 0);
  Raise(WTERMSIG(status));
  return 128 + WTERMSIG(status);  // The first process of a container survives that.
}

}  // namespace libprof
