#include "merge/exec/executor.h"

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/info.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/parallel_pipeline.h>
#include <oneapi/tbb/task_arena.h>
#include <sys/resource.h>
#include <unistd.h>

#include <latch>
#include <thread>

namespace libprof {
namespace {

// Login nodes limit a user's threads and address space, and oneTBB aborts if it cannot start a
// worker. So this tries, and leaves half of what there is to the user's other processes.
uint32_t AffordableThreads(uint32_t wanted) {
  constexpr rlim_t kSpacePerThread = rlim_t{512} << 20;  // Of which malloc reserves 128 MiB.
  rlimit space{RLIM_INFINITY, RLIM_INFINITY};
  getrlimit(RLIMIT_AS, &space);
  const rlim_t workers = std::clamp<rlim_t>(space.rlim_cur / kSpacePerThread, 1, wanted) - 1;
  std::latch all_tried(1);
  std::vector<std::jthread> trials;
  try {
    while (trials.size() < 2 * workers) trials.emplace_back([&] { all_tried.wait(); });
  } catch (const std::system_error&) {
    // Those that have started are the answer.
  }
  all_tried.count_down();
  return static_cast<uint32_t>(trials.size() / 2 + 1);
}

}  // namespace

struct Executor::Pool {
  explicit Pool(uint32_t threads)
      : limit(tbb::global_control::max_allowed_parallelism, threads),
        arena(static_cast<int>(threads)) {}

  tbb::global_control limit;  // Otherwise it has no more threads than cores, whatever was asked.
  tbb::task_arena arena;
};

Executor::Executor(uint32_t threads, Processes& processes, Progress::Show show)
    : threads_(threads), processes_(processes), progress_(leads() ? std::move(show) : nullptr) {
  if (const uint32_t own = AffordableThreads(threads); own > 1) pool_ = std::make_unique<Pool>(own);
}

Executor::~Executor() = default;

Executor& Executor::Serial() {
  thread_local Executor serial(1);
  return serial;
}

uint32_t Executor::Cores(Processes& processes) {
  std::string host(HOST_NAME_MAX + 1, 0);
  gethostname(host.data(), HOST_NAME_MAX);
  std::vector<std::string> hosts(processes.size(), host);
  processes.Exchange(hosts);
  const auto share =
      static_cast<int>(std::thread::hardware_concurrency() / std::ranges::count(hosts, host));
  return static_cast<uint32_t>(std::max(std::min(tbb::info::default_concurrency(), share), 1));
}

Tasks Executor::Split(size_t count) const {
  Tasks tasks;
  const uint32_t size = processes_.size();
  for (uint32_t process = 0; process <= size; ++process)
    tasks.bounds.push_back(static_cast<uint32_t>((count * process + size - 1) / size));
  return tasks;
}

void Executor::ForEach(const Tasks& tasks, const std::function<void(uint32_t)>& run, bool in_turn) {
  const uint32_t first = tasks.bounds[processes_.index()];
  const uint32_t last = tasks.bounds[processes_.index() + 1];
  if (!pool_ || in_turn || last - first < 2) {
    for (uint32_t task = first; task < last; ++task) run(task);
    return;
  }
  pool_->arena.execute([&] {
    // With a thread for each, a task stays where its data is cached from the last time.
    if (last - first <= threads_)
      return tbb::parallel_for(first, last, run, tbb::static_partitioner());
    tbb::parallel_for(first, last, run);
  });
}

void Executor::InOrder(const Tasks& tasks,
                       const std::function<std::function<void()>(uint32_t)>& run) {
  using Rest = std::function<void()>;
  uint32_t next = tasks.bounds[processes_.index()];
  const uint32_t last = tasks.bounds[processes_.index() + 1];
  if (!pool_) {
    while (next < last) run(next++)();
    return;
  }
  const auto source = [&](tbb::flow_control& control) {
    if (next == last) control.stop();
    return next < last ? next++ : last;
  };
  pool_->arena.execute([&] {
    tbb::parallel_pipeline(
        size_t{2} * threads_,
        tbb::make_filter<void, uint32_t>(tbb::filter_mode::serial_in_order, source) &
            tbb::make_filter<uint32_t, Rest>(tbb::filter_mode::parallel, std::cref(run)) &
            tbb::make_filter<Rest, void>(tbb::filter_mode::serial_in_order,
                                         [](const Rest& rest) { rest(); }));
  });
}

void Executor::Gather(std::vector<std::string> own, const std::function<void(std::string)>& take) {
  if (processes_.size() == 1) return;
  std::vector<std::string> buffers(processes_.size());
  if (!own.empty()) buffers[0] = Pack(std::exchange(own, {}));
  processes_.Exchange(buffers);
  for (std::string& buffer : buffers) {
    if (buffer.empty()) continue;
    for (std::string& bytes : Unpack<std::vector<std::string>>(std::move(buffer)))
      take(std::move(bytes));
  }
}

void Executor::ShareRun(Run& run) {
  if (processes_.size() == 1) return;
  std::string bytes = leads() ? PackRun(run) : "";
  processes_.Broadcast(bytes, 0);
  if (!leads()) run = UnpackRun(std::move(bytes));
}

std::vector<std::string> Executor::AllGather(const std::string& own) {
  std::vector<std::string> all(processes_.size(), own);
  processes_.Exchange(all);
  return all;
}

int64_t Executor::Least(int64_t own) {
  for (const std::string& theirs : AllGather(std::to_string(own)))
    own = std::min<int64_t>(own, std::stoll(theirs));
  return own;
}

int64_t Executor::Sum(int64_t own) {
  int64_t sum = 0;
  for (const std::string& theirs : AllGather(std::to_string(own))) sum += std::stoll(theirs);
  return sum;
}

}  // namespace libprof
