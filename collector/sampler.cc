#include "collector/sampler.h"

#include <link.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <utility>

#include "collector/guards.h"
#include "collector/log.h"
#include "proto/message_writer.h"
#include "proto/settings.h"

namespace libprof {
namespace {

// Runs `work` while no library can be unloaded. False if it ran out of memory.
template <typename Work>
bool WithLoaderLocked(Work work) {
  return dl_iterate_phdr(
             [](dl_phdr_info* /*module*/, size_t /*size*/, void* context) noexcept {
               try {
                 (*static_cast<Work*>(context))();
                 return 1;
               } catch (const std::exception&) {
                 return -1;
               }
             },
             &work) > 0;
}

bool IsOurs(const std::filesystem::path& thread) {
  std::string name;
  std::ifstream(thread / "comm") >> name;
  return name.starts_with("libprof-");
}

}  // namespace

Sampler::Sampler(TraceFile& file, std::mutex& fork_mutex, uint64_t period_ns)
    : file_(file),
      fork_mutex_(fork_mutex),
      period_ns_(period_ns),
      unwinder_(StackUnwinder::Load()),
      recorder_(file, ActivityRecorder::Source::kBatches) {}

Sampler* Sampler::Start(TraceFile& file, std::mutex& fork_mutex) {
  const uint32_t hz = ParseHz(kSampleSetting.Checked()).value_or(0);
  if (hz == 0) return nullptr;
  std::unique_ptr<Sampler> sampler(new Sampler(file, fork_mutex, kNsPerSecond / hz));
  if (!sampler->unwinder_) return nullptr;
  try {
    const auto self = static_cast<pid_t>(syscall(SYS_gettid));
    sampler->rings_[self] = std::make_unique<SampleRing>(self, sampler->period_ns_);
  } catch (const std::system_error& error) {
    log::WarnOnceInJob(
        std::string("LIBPROF_SAMPLE is ignored: ") + error.what() +
        ". It needs kernel.perf_event_paranoid at 2 or less, a container that allows "
        "perf_event_open, and 260 KiB of `ulimit -l` for each thread.");
    return nullptr;
  }
  return sampler.release();
}

uint64_t Sampler::Poll(uint64_t now_ns) noexcept {
  const std::lock_guard lock(mutex_);
  if (finished_) return ~uint64_t{0};
  try {
    Drain();
    if (now_ns >= search_ns_) {
      search_ns_ = now_ns + Heartbeat::kPeriodNs / 2;
      FindThreads();
    }
    if (now_ns >= flush_ns_) {
      flush_ns_ = now_ns + kNsPerSecond;
      recorder_.Flush();
    }
  } catch (const std::exception& error) {
    log::WarnOnce(std::string("some threads are not sampled: ") + error.what() +
                  ". Each needs 260 KiB of `ulimit -l`, and a free descriptor to start.");
  }
  // Half of a ring is left for when this thread is woken late.
  return now_ns + period_ns_ * (SampleRing::kCapacity / 2);
}

void Sampler::Finish() noexcept {
  const IoGuard io_guard;
  const std::unique_lock lock = LockUnlessStuck(mutex_);
  if (!lock || std::exchange(finished_, true)) return;
  try {
    Drain();
    recorder_.Flush();
  } catch (const std::exception&) {
    file_.CountUnrecordedActivity();
  }
  rings_.clear();
}

void Sampler::FindThreads() {
  std::map<pid_t, std::filesystem::path> threads;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/task")) {
    threads[std::stoi(entry.path().filename())] = entry.path();
  }
  std::erase_if(rings_, [&](const auto& ring) { return !threads.contains(ring.first); });
  for (const auto& [thread, path] : threads) {
    const auto [ring, added] = rings_.try_emplace(thread);
    if (!added || IsOurs(path)) continue;
    try {
      ring->second = std::make_unique<SampleRing>(thread, period_ns_);
    } catch (const std::system_error& error) {
      if (error.code() != std::errc::no_such_process) throw;
    }
  }
}

void Sampler::Drain() {
  uint64_t lost = 0;
  SampleRing::Sample sample;
  for (const auto& [thread, ring] : rings_) {
    // No more than a ring holds, or a busy thread could keep us here.
    for (uint64_t i = 0; ring && i < SampleRing::kCapacity && ring->Take(sample, memory_, lost);
         ++i) {
      Record(thread, sample);
    }
  }
  file_.CountUnrecordedActivity(lost);
}

void Sampler::Record(pid_t thread, const SampleRing::Sample& sample) {
  ActivityShape shape{{.kind = ActivityKind::kSample, .thread = static_cast<uint32_t>(thread)}};
  uint64_t running = 0;
  std::unique_lock lock(fork_mutex_);
  const bool unwound = WithLoaderLocked([&] {
    unwinder_->Unwind(sample.stack, callers_);
    // One more, since a reader takes every address for one that follows a call.
    running = texts_.Describe(sample.stack.registers.back() + 1, callers_, shape);
  });
  lock.unlock();
  if (!unwound) return file_.CountUnrecordedActivity();
  recorder_.Add(shape, {.begin = sample.monotonic_ns, .id = period_ns_, .value = running});
}

}  // namespace libprof
