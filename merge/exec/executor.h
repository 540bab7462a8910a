#pragma once

#include <functional>
#include <memory>

#include "merge/base/pack.h"
#include "merge/base/progress.h"
#include "merge/exec/processes.h"
#include "merge/model/run.h"

namespace libprof {

// Numbered tasks, of which each process holds a range. The leader holds the first.
struct Tasks {
  std::vector<uint32_t> bounds;  // Process n holds those from the nth up to the next.

  uint32_t size() const { return bounds.back(); }
  uint32_t ProcessOf(uint32_t task) const {
    return static_cast<uint32_t>(std::ranges::upper_bound(bounds, task) - bounds.begin() - 1);
  }
};

// Runs tasks on a pool of threads in each of some processes. Every process runs the same code and
// makes the same calls here, and never from inside a task. A task that throws ends the command.
class Executor {
 public:
  explicit Executor(uint32_t threads, Processes& processes = Processes::Alone(),
                    Progress::Show show = {});
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  ~Executor();

  // The calling thread alone.
  static Executor& Serial();
  // The cores that this process may use, less those of the others on its host.
  static uint32_t Cores(Processes& processes);

  Processes& processes() const { return processes_; }
  bool leads() const { return processes_.index() == 0; }
  uint32_t workers() const { return threads_ * processes_.size(); }
  Progress& progress() { return progress_; }
  // Starts a stage whose tasks, in all processes, add up to `total`.
  void Begin(std::string_view stage, uint64_t total) {
    progress_.Begin(stage, total / processes_.size());
  }

  Tasks Split(size_t count) const;
  // Tasks that only the leader holds.
  Tasks ForLeader(size_t count) const {
    Tasks tasks{std::vector(processes_.size() + 1, static_cast<uint32_t>(count))};
    tasks.bounds[0] = 0;
    return tasks;
  }
  bool Holds(const Tasks& tasks, uint32_t task) const {
    return task >= tasks.bounds[processes_.index()] && task < tasks.bounds[processes_.index() + 1];
  }

  // Runs those that this process holds, side by side or, with `in_turn`, one after the other.
  void ForEach(const Tasks& tasks, const std::function<void(uint32_t)>& run, bool in_turn = false);

  // Runs `map` likewise, and gives each result to `take` in the order of the tasks. Few results are
  // held at a time.
  template <typename Map, typename Take>
  void ReduceHere(const Tasks& tasks, Map map, Take take) {
    InOrder(tasks, [&](uint32_t task) -> std::function<void()> {
      return [&take, result = std::make_shared<decltype(map(task))>(map(task))] {
        take(std::move(*result));
      };
    });
  }

  // The same, but the leader takes the results of all processes.
  template <typename Map, typename Take>
  void Reduce(const Tasks& tasks, Map map, Take take) {
    using Result = decltype(map(0U));
    std::vector<std::string> packed;
    ReduceHere(tasks, map, [&](Result result) {
      if (leads()) return take(std::move(result));
      packed.push_back(Pack(result));
    });
    Gather(std::move(packed), [&](std::string bytes) { take(Unpack<Result>(std::move(bytes))); });
  }

  // Calls `make` in that process, and returns its result in all.
  template <typename Make>
  auto From(uint32_t process, Make make) -> decltype(make()) {
    using Result = decltype(make());
    if (processes_.size() == 1) return make();
    Result result{};
    std::string bytes;
    if (process == processes_.index()) bytes = Pack(result = make());
    processes_.Broadcast(bytes, process);
    return process == processes_.index() ? std::move(result) : Unpack<Result>(std::move(bytes));
  }

  template <typename Make>
  auto OnLeader(Make make) {
    return From(0, make);
  }

  // Gives all processes the leader's.
  template <typename Value>
  void Share(Value& value) {
    value = OnLeader([&] { return std::move(value); });
  }
  void ShareRun(Run& run);

  // What each process gave, in all of them.
  std::vector<std::string> AllGather(const std::string& own);
  int64_t Least(int64_t own);
  int64_t Sum(int64_t own);

 private:
  struct Pool;

  void InOrder(const Tasks& tasks, const std::function<std::function<void()>(uint32_t)>& run);
  void Gather(std::vector<std::string> own, const std::function<void(std::string)>& take);

  uint32_t threads_;
  Processes& processes_;
  Progress progress_;
  std::unique_ptr<Pool> pool_;  // Null for one thread.
};

}  // namespace libprof
