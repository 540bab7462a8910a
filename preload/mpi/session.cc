#include "preload/mpi/session.h"

#include <dlfcn.h>
#include <pthread.h>

#include <optional>

#include "collector/clock.h"
#include "collector/descriptors.h"
#include "collector/guards.h"
#include "collector/host.h"
#include "collector/log.h"
#include "preload/imports.h"
#include "preload/modules.h"
#include "preload/mpi/hooks.h"
#include "preload/mpi/ignored_statuses.h"
#include "preload/mpi/mpi_thread.h"
#include "preload/mpi/other_mpis.h"
#include "preload/mpi/progress_sources.h"
#include "preload/mpi/symbols.h"
#include "preload/process.h"
#include "preload/thread_recorder.h"

namespace libprof::mpi {

thread_local constinit MpiThread* ready_thread = nullptr;

namespace {

enum class State : uint8_t { kAsleep, kStarting, kRecording, kOff };

struct Startup {
  std::optional<Library> library;
  ProcessInfo process;
  std::vector<pid_t> threads;  // Before MPI started its own.
};

std::atomic<State> state = State::kAsleep;
Startup* startup = nullptr;  // Belongs to the thread that set kStarting.
Session* session = nullptr;  // Set before kRecording.

[[gnu::tls_model("initial-exec")]] thread_local constinit bool attached = false;

void StopInChild() {
  state = State::kOff;
  ready_thread = nullptr;
}

void WarnOfUnknownMpi(const std::string& version) {
  log::WarnOnce("not tracing: " + (version.empty() ? "this MPI library" : "'" + version + "'") +
                " has a binary interface that libprof does not know. Run with Open MPI, or with "
                "MPICH or a library compatible with it.");
}

// A tool that comes first is hooked where it imports the PMPI_ name, but it may look that up
// instead.
void NoteEarlierTool() {
  const std::string_view ours = ModulePathOf(reinterpret_cast<void*>(&EndSession));
  for (const Hook& hook : Hooks()) {
    const char* name = hook.name.data();
    const std::string_view first = hook.exported ? DefinerOf(name) : ours;
    if (first.empty() || first == ours) continue;
    const std::optional<dl_phdr_info> tool = ModuleHolding(LookUp(RTLD_DEFAULT, name));
    if (tool && ImportsName(*tool, "P" + std::string(name))) continue;
    return process::AddNote({NoteInfo::Kind::kEarlierTool, std::string(first)});
  }
}

bool WasInitialized() {
  int (*initialized)(int*) =
      MayHaveMpi() ? reinterpret_cast<int (*)(int*)>(FindNext("PMPI_Initialized")) : nullptr;
  int was_started = 0;
  if (initialized != nullptr) initialized(&was_started);
  return was_started != 0;
}

State Start(const void* mpi_session) {
  const Library& library = *startup->library;
  if (mpi_session == nullptr && !library.IsRunning()) return State::kAsleep;
  auto started = std::make_unique<Session>(
      library, mpi_session != nullptr ? std::optional(library.abi().HandleAt(mpi_session, 0))
                                      : std::nullopt);
  if (started->worlds.size() == 0) {
    log::WarnOnce("not tracing: this MPI has no process set named mpi://WORLD. Call MPI_Init too.");
    return State::kOff;
  }
  std::vector<pid_t> mpi_threads;
  if (started->concurrent)
    std::ranges::set_difference(ListThreads(), startup->threads, std::back_inserter(mpi_threads));
  ProcessInfo& process = startup->process;
  process.rank = static_cast<uint32_t>(started->worlds.rank());
  process.world_size = static_cast<uint32_t>(started->worlds.size());
  process.mpi_abi = library.abi().name;
  const std::optional<Handle> parent = library.Parent();
  started->file = process::TraceOfRank(process, parent.has_value());
  if (started->file == nullptr) return State::kOff;
  started->communicators.SetWorld(process.world);
  if (mpi_session == nullptr) started->communicators.FindOrAdopt(library.abi().comm_world, 0);
  started->awaits_finalize = mpi_session == nullptr;
  if (process.rank == 0) NoteEarlierTool();
  if (library.abi().family == Abi::Family::kOpenMpi) KeepErrorsOfIgnoredStatuses();
  if (parent) started->AddLink(*parent, 0, "MPI_Comm_spawn");
  if (pthread_atfork(nullptr, nullptr, StopInChild) != 0) throw std::bad_alloc();
  session = started.release();
  WatchProgressSources(*session, std::move(mpi_threads));
  return State::kRecording;
}

MpiThread* Attach(uint64_t begin_ticks) {
  if (state != State::kRecording) return nullptr;
  if (!attached) {
    attached = true;
    try {
      const IoGuard io_guard;
      ThreadRecorder& recorder = ThreadRecorder::Own();
      return ready_thread = &recorder.Get<MpiThread>(*session, recorder, begin_ticks);
    } catch (const std::exception&) {
      log::WarnOnce("out of memory: a thread's calls are counted but not recorded");
    }
  }
  session->file->CountUnrecordedCall();
  return nullptr;
}

// MPI was started, or is being used, and we never saw it start.
void WarnOfEscape() {
  const bool was_started = WasInitialized();
  if (!was_started && startup == nullptr) {
    if (HasDetoured()) WarnOfUnknownMpi("");
    return;
  }
  constexpr std::string_view kBypassed =
      "nothing was traced: the program reached MPI past the preload, through RTLD_DEEPBIND, a "
      "handle from dlopen, another tool, or a plugin whose Fortran names do not end in one "
      "underscore. Load MPI without RTLD_DEEPBIND, look its functions up with RTLD_DEFAULT, put "
      "libprof.so first in LD_PRELOAD, and add such a plugin there.";
  constexpr std::string_view kUnseenSession =
      "nothing was traced: MPI was not started by MPI_Init, nor by an MPI_Session_init that could "
      "be seen. "
      "If a plugin opens the session, add the plugin to LD_PRELOAD or call MPI_Init too.";
  log::WarnOnce(was_started ? kBypassed : kUnseenSession);
}

[[gnu::destructor]] void AtExit() noexcept {
  const IoGuard io_guard;
  if (state == State::kAsleep) WarnOfEscape();
  // With sessions there is no last call, and another tool may have taken MPI_Finalize.
  if (state == State::kRecording && !session->worlds.HasSessions() &&
      !(session->awaits_finalize && session->library.IsRunning())) {
    EndSession();
  }
}

}  // namespace

CommunicatorTable::Pointer Session::AddLink(Handle intercommunicator, uint64_t spawn,
                                            std::string_view origin) {
  const int first_peer = worlds.AddLink(intercommunicator);
  CommunicatorTable::Pointer added = communicators.AddSpawned(intercommunicator, origin);
  file->AddLink({.first_peer = static_cast<uint32_t>(first_peer),
                 .size = added->info().remote_size,
                 .rank = added->info().rank,
                 .spawn = spawn,
                 .unix_ns = Clock::UnixNs()});
  return added;
}

bool BeginStartup() noexcept {
  State asleep = State::kAsleep;
  if (!state.compare_exchange_strong(asleep, State::kStarting)) return false;
  const IoGuard io_guard;
  try {
    if (startup == nullptr) {
      MakeRoomForDescriptors();
      HookNewModules();
      startup = new Startup{.process = process::Describe()};
      startup->library = Library::Detect(startup->process.mpi_library);
    }
    startup->threads = ListThreads();
    if (startup->library) return true;
    WarnOfUnknownMpi(startup->process.mpi_library);
  } catch (const std::exception&) {
    log::WarnOnce("not tracing: out of memory");
  }
  state = State::kOff;
  return false;
}

MpiThread* EndStartup(uint64_t begin_ticks, const void* mpi_session) noexcept {
  const IoGuard io_guard;
  try {
    state = Start(mpi_session);
  } catch (const std::exception&) {
    log::WarnOnce("not tracing: out of memory");
    state = State::kOff;
  }
  return Attach(begin_ticks);
}

MpiThread* AttachThread() noexcept {
  // MPI may have been started by a route that we do not see.
  if (state == State::kAsleep && BeginStartup()) return EndStartup(Clock::Now(), nullptr);
  return state == State::kRecording ? Attach(Clock::Now()) : nullptr;
}

void DetachThread() noexcept {
  ready_thread = nullptr;
  attached = false;
}

void NoteBypass(const std::string& path) {
  if (state == State::kRecording || (state != State::kOff && WasInitialized()))
    process::AddNote({NoteInfo::Kind::kBypass, path});
}

void NoteFreedType(const void* type, uint64_t ticks) noexcept {
  if (state != State::kRecording || type == nullptr) return;
  session->freed_types.Add(session->library.abi().HandleAt(type, 0), ticks);
}

void EndSession() noexcept {
  // A chunk that the recorder seals has its totals, which need no room.
  MpiThread* thread = ready_thread;
  if (state == State::kRecording && thread != nullptr && !session->file->HasRoomToFinish())
    thread->Guarded([&] { thread->recorder().EndChunk(); });
  if (state.exchange(State::kOff) == State::kRecording) session->file->Finish(FrameKind::kChunk);
  ready_thread = nullptr;
}

}  // namespace libprof::mpi
