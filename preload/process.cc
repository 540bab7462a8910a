#include "preload/process.h"

#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include <cstdlib>
#include <set>

#include "collector/guards.h"
#include "collector/host.h"
#include "collector/log.h"
#include "collector/own_thread.h"
#include "collector/process_trace.h"
#include "collector/watcher.h"
#include "preload/handle_epoch.h"
#include "preload/late_hooks.h"
#include "preload/launch/identity.h"
#include "preload/openmp/gomp.h"
#include "preload/openmp/team.h"
#include "preload/python/interpreter.h"
#include "preload/python_fork.h"
#include "preload/sampling/io_marks.h"
#include "preload/sampling/sampler.h"
#include "preload/torch/allocator.h"
#include "proto/format.h"
#include "proto/note_text.h"
#include "proto/settings.h"
#include "proto/text.h"

namespace libprof::process {
namespace {

struct State {
  ProcessInfo description;
  ProcessInfo placed;  // As the trace has it.
  std::optional<launch::Worker> worker;
  std::unique_ptr<TraceFile> file;
  std::optional<JoinedRun> run;
  bool failed = false;
  std::set<NoteInfo> notes;
};

std::mutex state_mutex;
std::mutex table_mutex;
State* state = nullptr;  // Never destroyed: programs record during exit.
std::atomic<TraceFile*> opened = nullptr;
std::atomic<TraceFile*> with_activities = nullptr;
std::atomic<sampling::Sampler*> sampler = nullptr;
std::atomic<Monitor*> monitor = nullptr;
std::string* framework = nullptr;  // Under the state's mutex, and never destroyed.
std::atomic<bool (*)(int) noexcept> end_framework = nullptr;

void WatchForks() {
  static const int registered = pthread_atfork([] { std::lock(state_mutex, table_mutex); },
                                               [] {
                                                 table_mutex.unlock();
                                                 state_mutex.unlock();
                                               },
                                               [] {
                                                 state = nullptr;
                                                 opened = with_activities = nullptr;
                                                 sampler = nullptr;
                                                 monitor = nullptr;
                                                 ++generation;
                                                 table_mutex.unlock();
                                                 state_mutex.unlock();
                                               });
  if (registered != 0 || !PrepareOwnThreads()) throw std::bad_alloc();
}

bool HasDriver() {
  return access("/proc/driver/nvidia", F_OK) == 0 || access("/dev/dxg", F_OK) == 0 ||
         access("/dev/nvidiactl", F_OK) == 0;
}

bool IsAnotherTools(const char* variable) {
  return !Environment(variable).empty() && !IsOurs(variable);
}

std::string Taken(const char* variable) {
  return std::string(variable) + " names another tool, " + ShellWord(Environment(variable));
}

State& Current() {
  if (state != nullptr) return *state;
  ProcessInfo description = DescribeProcess();
  if (IsAnotherTools(kCudaInjection)) {
    description.gpu_unavailable = Taken(kCudaInjection);
  } else if (!HasDriver()) {
    description.gpu_unavailable = "the host has no NVIDIA driver";
  }
  state = new State{.description = std::move(description)};
  return *state;
}

void WarnOfOtherTools() {
  std::string taken;
  for (const char* variable : {kCudaInjection, kNvtxInjection}) {
    const Setting& setting = variable == kCudaInjection ? kCuptiSetting : kNvtxSetting;
    if (setting.Read() != "off" && IsAnotherTools(variable)) taken += Taken(variable) + ". ";
  }
  if (taken.empty()) return;
  log::Warn(taken + "What that tool takes is left to it; unset the variable to trace it here.");
}

void WatchThreads(TraceFile& file, const ProcessInfo& process) {
  std::vector<const HookProvider*> providers;
  if (openmp::Start(process.start)) providers.push_back(&openmp::GompHookProvider());
  sampler = sampling::Sampler::Start(file, table_mutex);
  if (sampler != nullptr) {
    with_activities = &file;
    providers.push_back(&sampling::IoHookProvider());
  }
  if (monitor != nullptr) providers.push_back(&torch::AllocatorHookProvider());
  StartLateHooks(std::move(providers), table_mutex);
}

void OnBeat() {
  if (sampling::Sampler* running = sampler) running->Write();
  PollLateHooks();
  python::Poll();
}

LaunchIdentity IdentifyWithoutMpi(const State& own, ProcessInfo& process) {
  return own.worker ? launch::IdentifyWorker(process, *own.worker)
                    : launch::IdentifyByEnvironment(process);
}

void Place(State& own, ProcessInfo& process, const std::optional<LaunchIdentity>& identity) {
  const bool is_new = !own.file;
  if (framework != nullptr) process.framework = *framework;
  const std::optional<JoinedRun> run = PlaceTrace(process, identity, own.file);
  if (is_new && own.file) {
    opened = own.file.get();
    for (const NoteInfo& note : own.notes) own.file->AddNote(note);
    HideOwnThreadsFromPython();
    monitor = Monitor::Start(*own.file, process.id);
    WatchThreads(*own.file, process);
    // The new epoch makes MPI's threads look at the window.
    StartWatcher(*own.file, monitor, OnBeat, [] { ++handle_epoch; });
  } else if (Monitor* running = monitor; running != nullptr && run) {
    running->MoveTo(own.file->stem());
  }
  own.failed = !run;
  if (!run) return;
  own.placed = process;
  if (run->founded) WarnOfOtherTools();
  // The environment's guess was wrong, and the run that it led to may now be empty.
  if (own.run && own.run->folder != run->folder) rmdir(own.run->folder.c_str());
  own.run = run;
}

// MPI ends the calls itself. A framework's that have not gone well stay open, for `prof status`.
void EndFramework(int status) {
  TraceFile* file = opened;
  const auto at_exit = end_framework.load();
  if (file == nullptr || (at_exit != nullptr && !at_exit(status))) return;
  const std::unique_lock lock = LockUnlessStuck(state_mutex);
  if (lock && framework != nullptr && !state->placed.UsesMpi()) file->Finish(FrameKind::kChunk);
}

void End(int status, void* /*unused*/) {
  EndFramework(status);
  if (sampling::Sampler* running = sampler) running->Finish();
  openmp::FlushOwnRegions();
  ReadingFiles readings;
  if (Monitor* running = monitor) readings = running->Finish();
  if (TraceFile* file = with_activities) file->Finish(FrameKind::kActivities, status);
  if (TraceFile* file = opened) file->NoteExitReason(Heartbeat::ExitReason::kExited, status);
  StopWatcher();
  StopLateHooks();
  if (TraceFile* file = opened) file->Consolidate(std::move(readings));
}

// Other libraries' destructors may still end ranges. A handler that is added now runs after them.
[[gnu::destructor]] void AtExit() noexcept {
  if (state != nullptr && on_exit(End, nullptr) != 0) End(0, nullptr);
}

}  // namespace

ProcessInfo Describe() {
  WatchForks();
  const std::lock_guard lock(state_mutex);
  return Current().description;
}

TraceFile* TraceOfRank(ProcessInfo& described, bool spawned) {
  const std::lock_guard lock(state_mutex);
  State& own = Current();
  std::optional<LaunchIdentity> identity;
  // An MPI that was started with no launcher of its own says nothing about the job.
  if (described.world_size == 1 && !spawned) {
    ProcessInfo outside = described;
    identity = IdentifyWithoutMpi(own, outside);
    if (!identity->name_is_kept && (outside.world_size > 1 || own.file)) {
      outside.mpi_alone = true;
      Place(own, outside, identity);
      return own.failed ? nullptr : own.file.get();
    }
    // The ranks of a larger world may have run different commands before, and must still meet.
    identity->only_command_counts = true;
  }
  launch::IdentifyLaunch(described, spawned);
  Place(own, described, identity);
  return own.failed ? nullptr : own.file.get();
}

TraceFile* TraceOfActivities() {
  const IoGuard io_guard;
  WatchForks();
  const std::lock_guard lock(state_mutex);
  State& own = Current();
  if (!own.file && !own.failed) {
    ProcessInfo process = own.description;
    Place(own, process, IdentifyWithoutMpi(own, process));
  }
  return with_activities = own.file.get();
}

bool JoinAsWorker(uint32_t rank, uint32_t size, std::string_view meeting) noexcept {
  const IoGuard io_guard;
  try {
    WatchForks();
    const std::lock_guard lock(state_mutex);
    State& own = Current();
    const ProcessInfo& placed = own.placed;
    const bool by_mpi = placed.UsesMpi() && placed.world_size > 1 && !placed.mpi_alone;
    if (!own.worker && !by_mpi && rank < size && size <= kMaxRanks) {
      own.worker = {rank, size, std::string(meeting)};
      if (!own.file || placed.rank != rank || placed.world_size != size) {
        ProcessInfo process = own.file ? placed : own.description;
        process.mpi_alone = process.UsesMpi();
        Place(own, process, IdentifyWithoutMpi(own, process));
      }
    }
    return (with_activities = own.file.get()) != nullptr;
  } catch (const std::exception&) {
    log::WarnOnce("not tracing: out of memory");
    return false;
  }
}

void SetFramework(const std::string& name, bool (*at_exit)(int status) noexcept) {
  WatchForks();
  const std::lock_guard lock(state_mutex);
  Current();
  // A program may import one and train with the other.
  framework = new std::string(framework != nullptr ? *framework + " and " + name : name);
  if (at_exit != nullptr) end_framework = at_exit;
}

TraceFile* OwnTrace() noexcept { return opened; }

std::filesystem::path RunFolder() {
  const std::lock_guard lock(state_mutex);
  const std::optional<JoinedRun>& run = Current().run;
  return run ? run->folder : "";
}

std::pair<uint32_t, uint32_t> OwnRank() {
  const std::lock_guard lock(state_mutex);
  const ProcessInfo& placed = Current().placed;
  return {placed.rank, placed.world_size};
}

void EndEarly(int status) noexcept { End(status, nullptr); }

void AddNote(const NoteInfo& note) {
  WatchForks();
  const std::lock_guard lock(state_mutex);
  State& own = Current();
  if (!own.notes.insert(note).second) return;
  if (own.file) own.file->AddNote(note);
  log::WarnInJob("escape", NoteText(note));
}

Monitor* OwnMonitor() { return monitor; }

bool IsOurs(const char* variable) {
  Dl_info self{};
  std::error_code error;
  const std::filesystem::path named = Environment(variable);
  return dladdr(&state, &self) != 0 &&
         (named.filename() == std::filesystem::path(self.dli_fname).filename() ||
          std::filesystem::equivalent(named, self.dli_fname, error));
}

std::mutex& TableMutex() {
  WatchForks();
  return table_mutex;
}

}  // namespace libprof::process
