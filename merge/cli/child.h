// Runs a command so that, to whoever started prof, prof seems to be that command.
#pragma once

#include <string>
#include <vector>

namespace libprof {

struct ChildEnd {
  int error = 0;   // The errno, if it could not be started.
  int status = 0;  // As waitpid gives it.
};

// Waits for the command, and passes on each signal that does not reach it anyway. It is killed if
// prof is. Signals are left blocked, so that a late one cannot replace its status.
ChildEnd RunChild(const std::vector<std::string>& command);

// Dies of the signal that the command died of, or returns its exit status.
int EndLike(int status);

}  // namespace libprof
