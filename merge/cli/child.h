// Runs a command so that, to whoever started prof, prof seems to be that command.
#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include <functional>
#include <string>
#include <vector>

namespace libprof {

struct ChildEnd {
  int error = 0;   // The errno, if it could not be started.
  int status = 0;  // These two are as wait4 gives them.
  rusage usage{};
  bool was_told_to_end = false;  // By a signal that reached prof.
};

// Waits for the command, and passes on each signal that does not reach it anyway. It is killed if
// prof is. Signals are left blocked, so that a late one cannot replace its status. `on_start` gets
// its pid.
ChildEnd RunChild(const std::vector<std::string>& command,
                  const std::function<void(pid_t)>& on_start);

// After RunChild: does `work` in a process of its own, and kills that if prof is told to end, as by
// Ctrl-C. Returns whether it was.
bool RunUnlessTold(const std::function<void()>& work);

// Dies of the signal that the command died of, or returns its exit status.
int EndLike(int status);

}  // namespace libprof
