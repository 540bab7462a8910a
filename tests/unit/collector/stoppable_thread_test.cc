#include "collector/stoppable_thread.h"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <thread>

#include "collector/clock.h"

namespace libprof {
namespace {

constexpr uint64_t kHourNs = 3600 * kNsPerSecond;

class Sleeper {
 public:
  explicit Sleeper(void (StoppableThread::*sleep)(uint64_t), uint64_t ns) {
    const bool started = thread.Start("sleeper", [this, sleep, ns] {
      has_begun_ = true;
      while (!thread.must_stop()) (thread.*sleep)(ns);
      has_ended_ = true;
    });
    EXPECT_TRUE(started);
    while (started && !has_begun_) std::this_thread::yield();
  }

  // Stop waits for only a second, which a stalled machine may exceed. This waits for a minute.
  bool Ends() const {
    for (int tries = 0; tries < 60'000 && !has_ended_; ++tries) usleep(1000);
    return has_ended_;
  }

  StoppableThread thread;

 private:
  std::atomic<bool> has_begun_ = false;
  std::atomic<bool> has_ended_ = false;
};

TEST(StoppableThread, IsWokenFromEitherSleepByTheFirstStop) {
  Sleeper for_an_hour(&StoppableThread::SleepFor, kHourNs);
  Sleeper until_an_hour(&StoppableThread::SleepUntil, Clock::MonotonicNs() + kHourNs);
  for (Sleeper* sleeper : {&for_an_hour, &until_an_hour}) {
    EXPECT_TRUE(sleeper->thread.Stop());
    EXPECT_TRUE(sleeper->Ends());
    EXPECT_FALSE(sleeper->thread.Stop());
  }
}

TEST(StoppableThread, IsNotAForkedChildsToStop) {
  Sleeper sleeper(&StoppableThread::SleepFor, kHourNs);
  const pid_t child = fork();
  if (child == 0) _exit(sleeper.thread.Stop() || sleeper.thread.must_stop() ? 1 : 0);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_TRUE(sleeper.thread.Stop());
  EXPECT_TRUE(sleeper.Ends());
}

}  // namespace
}  // namespace libprof
