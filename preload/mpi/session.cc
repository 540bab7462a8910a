#include "preload/mpi/session.h"

#include <pthread.h>

#include <optional>

#include "collector/clock.h"
#include "collector/guards.h"
#include "collector/log.h"
#include "collector/process_trace.h"
#include "preload/mpi/launch_id.h"
#include "preload/mpi/mpi_thread.h"

namespace libprof::mpi {

thread_local constinit MpiThread* ready_thread = nullptr;

namespace {

enum class State : uint8_t { kAsleep, kStarting, kRecording, kOff };

struct Startup {
  std::optional<Library> library;
  ProcessInfo process;
};

std::atomic<State> state = State::kAsleep;
Startup* startup = nullptr;  // Belongs to the thread that set kStarting.
Session* session = nullptr;  // Set before kRecording.
pthread_key_t thread_key;

[[gnu::tls_model("initial-exec")]] thread_local constinit bool attached = false;

void DetachThread(void* thread) {
  ready_thread = nullptr;
  // After the end there is nothing to seal, and in a forked child the buffer is the parent's.
  if (state == State::kRecording) delete static_cast<MpiThread*>(thread);
  attached = false;
}

void StopInChild() {
  state = State::kOff;
  ready_thread = nullptr;
}

void WarnOfUnknownMpi(const std::string& version) {
  log::WarnOnce("not tracing: " + (version.empty() ? "this MPI library" : "'" + version + "'") +
                " has a binary interface that libprof does not know. Run with Open MPI, or with "
                "MPICH or a library compatible with it.");
}

State Start() {
  const Library& library = *startup->library;
  if (!library.IsRunning()) return State::kAsleep;
  ProcessInfo& process = startup->process;
  process.rank = static_cast<uint32_t>(library.Rank(library.abi().comm_world));
  process.world_size = static_cast<uint32_t>(library.Size(library.abi().comm_world));
  process.mpi_abi = library.abi().name;
  process.launch_id = LaunchId(process);
  std::unique_ptr<TraceFile> file = StartTrace(process);
  if (!file) return State::kOff;
  if (pthread_key_create(&thread_key, DetachThread) != 0 ||
      pthread_atfork(nullptr, nullptr, StopInChild) != 0) {
    throw std::bad_alloc();
  }
  session = new Session(library, std::move(file));
  return State::kRecording;
}

MpiThread* Attach(uint64_t begin_ticks) {
  if (state != State::kRecording) return nullptr;
  if (!attached) {
    attached = true;
    try {
      const IoGuard io_guard;
      auto* thread = new MpiThread(*session, begin_ticks);
      pthread_setspecific(thread_key, thread);
      return ready_thread = thread;
    } catch (const std::exception&) {
      log::WarnOnce("out of memory: a thread's calls are counted but not recorded");
    }
  }
  session->file->CountUnrecordedCall();
  return nullptr;
}

}  // namespace

bool BeginStartup() noexcept {
  State asleep = State::kAsleep;
  if (!state.compare_exchange_strong(asleep, State::kStarting)) return false;
  const IoGuard io_guard;
  try {
    if (startup == nullptr) startup = new Startup;
    startup->process = DescribeProcess();
    startup->library = Library::Detect(startup->process.mpi_library);
    if (startup->library) return true;
    WarnOfUnknownMpi(startup->process.mpi_library);
  } catch (const std::exception&) {
    log::WarnOnce("not tracing: out of memory");
  }
  state = State::kOff;
  return false;
}

MpiThread* EndStartup(uint64_t begin_ticks) noexcept {
  const IoGuard io_guard;
  try {
    state = Start();
  } catch (const std::exception&) {
    log::WarnOnce("not tracing: out of memory");
    state = State::kOff;
  }
  return Attach(begin_ticks);
}

MpiThread* AttachThread() noexcept {
  // MPI may have been started by a route that we do not see.
  if (state == State::kAsleep && BeginStartup()) return EndStartup(Clock::Now());
  return state == State::kRecording ? Attach(Clock::Now()) : nullptr;
}

void NoteFreedType(const void* type) noexcept {
  if (state != State::kRecording || type == nullptr) return;
  session->freed_types.Add(session->library.abi().HandleAt(type, 0));
}

void EndSession() noexcept {
  if (state.exchange(State::kOff) == State::kRecording) session->file->Finish();
  ready_thread = nullptr;
}

}  // namespace libprof::mpi
