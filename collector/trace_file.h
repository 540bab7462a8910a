#pragma once

#include <atomic>
#include <mutex>
#include <string>
#include <vector>

#include "collector/buffer_store.h"
#include "collector/disk_budget.h"
#include "collector/frame_store.h"
#include "collector/module_list.h"
#include "collector/window.h"

namespace libprof {

// The settings that are not stored with the process.
struct TraceOptions {
  std::string buffer_folder;  // Empty: the run's own.
  uint64_t flush_ns = 0;
  uint64_t start_ns = 0;  // As Window takes them.
  uint64_t stop_ns = Window::kNever;
};

// As in Heartbeat.
struct Load {
  uint64_t cpu_ns_per_s = 0;
  uint64_t sleeps_per_s = 0;
};

// One process's files: the trace, and beside it the buffers that its threads fill. It holds calls
// and activities, which start and end apart.
//
// Invariant: a committed event is in a buffer or in the trace at every instant. A chunk is written
// before its buffer is emptied, and a reader that finds it in both takes it once.
// Threads: any thread may call anything; a buffer is written only by the thread that holds it.
class TraceFile {
 public:
  // Creates <stem>.trace.pb and <stem>.buffers, or throws std::system_error.
  TraceFile(const std::string& stem, const ProcessInfo& process, const TraceOptions& options = {});

  // Gives the files a new name and a new first frame, for a process that has learnt its rank. It
  // throws as the constructor does, and has then changed nothing.
  void MoveTo(const std::string& stem, const ProcessInfo& process);

  // Not while another thread may be moving it.
  const std::string& stem() const { return stem_; }

  // An empty buffer, for kChunk or kActivities.
  Buffer& AcquireBuffer(FrameKind kind);
  void ReleaseBuffer(Buffer& buffer);

  // Moves a buffer's committed content to the trace. `end` has the fields that go before its
  // events. What cannot be written is dropped with a warning; the counts in later frames and in the
  // ending show the loss.
  void Seal(Buffer& buffer, std::string_view end, std::span<const FrameTotal> totals) noexcept;

  // The same for a message of kActivities that was put together elsewhere.
  void AddActivities(FrameStore::Pieces pieces, std::span<const FrameTotal> totals) noexcept;
  void AddLink(const LinkInfo& link) noexcept;
  void AddNote(const NoteInfo& note) noexcept;

  // False if a buffer that is not sealed first may be lost at the end, with its totals.
  bool HasRoomToFinish() noexcept;
  // What the process could have of the disk when it began.
  const Room& first_share() const noexcept { return first_share_; }

  // Seals what every thread has committed of that kind, and ends it. Later frames are discarded.
  void Finish(FrameKind kind, int exit_status = 0) noexcept;
  bool HasFinishedCalls() const noexcept { return has_finished_calls_; }

  // Notes in the heartbeat that the process is ending of its own accord. Only the first call
  // counts.
  void NoteExitReason(Heartbeat::ExitReason exit_reason, int exit_status) noexcept;

  // Called at exit. It moves the segments and `readings` into the trace file, and later frames are
  // discarded. The files stay separate if the disk refuses the copy, or if the buffers still hold
  // part of the trace.
  void Consolidate(ReadingFiles readings) noexcept;

  // For the watcher. Beat returns Heartbeat::owner, or null while there is no heartbeat.
  uint32_t* Beat(const Load& load) noexcept;
  void Flush() noexcept;
  // Keeps to the process's share of the disk. False once the trace has been deleted.
  bool EnforceDiskBudget() noexcept;
  bool on_network() const noexcept { return on_network_; }
  uint64_t flush_ns() const noexcept { return flush_ns_; }
  // From then on, each Beat calls `read` and stores the result in the heartbeat.
  void WatchProgressSources(ProgressSources (*read)()) noexcept { read_progress_sources_ = read; }
  Window& window() noexcept { return window_; }

  uint32_t NextThread() noexcept { return threads_++; }
  uint32_t threads() const noexcept { return threads_; }
  uint32_t NextChunkStamp() noexcept { return ++chunk_stamps_; }
  void CountUnrecordedCall() noexcept { ++unrecorded_calls_; }
  uint64_t unrecorded_calls() const noexcept { return unrecorded_calls_; }
  ModuleList& modules() noexcept { return frames_.modules(); }
  // Time that recording has taken from one of the program's threads.
  void AddOverhead(uint64_t ticks) noexcept { overhead_ticks_ += ticks; }

  uint32_t NextSource() noexcept { return sources_++; }
  void CountUnrecordedActivity(uint64_t count = 1) noexcept { unrecorded_activities_ += count; }
  uint64_t unrecorded_activities() const noexcept { return unrecorded_activities_; }
  void CountPausedActivity() noexcept { ++paused_activities_; }
  uint64_t paused_activities() const noexcept { return paused_activities_; }

 private:
  struct Part {
    std::vector<Buffer*> buffers;
    std::vector<Buffer*> idle_buffers;
    bool finished = false;
    bool all_sealed = true;
  };

  Part& PartOf(FrameKind kind) { return kind == FrameKind::kActivities ? activities_ : calls_; }
  void Describe(const std::string& stem, const ProcessInfo& process);
  void StartHeartbeat();
  void FillHeartbeat() noexcept;
  bool WriteCopies(bool with_heartbeat = true) noexcept;
  void SetRoom(uint64_t share_bytes);
  void WarnIfShortOfRoom();
  template <typename Write>
  bool AppendRecords(FrameKind kind, uint64_t records, Write write) noexcept;
  template <typename Info>
  void KeepMessage(FrameKind kind, const Info& info,
                   void (*write)(const Info&, std::string&)) noexcept;
  void AppendFrame(FrameKind kind, FrameStore::Pieces pieces,
                   std::span<const FrameTotal> totals) noexcept;
  bool SealSnapshot(const Buffer& buffer);

  const uint64_t flush_ns_;
  Window window_;
  std::atomic<ProgressSources (*)()> read_progress_sources_ = nullptr;
  std::atomic<uint32_t> threads_ = 0;
  std::atomic<uint32_t> sources_ = 0;
  std::atomic<uint32_t> chunk_stamps_ = 0;
  std::atomic<uint64_t> unrecorded_calls_ = 0;
  std::atomic<uint64_t> unrecorded_activities_ = 0;
  std::atomic<uint64_t> paused_activities_ = 0;
  std::atomic<uint64_t> overhead_ticks_ = 0;

  std::atomic<bool> on_network_ = false;
  std::atomic<bool> has_finished_calls_ = false;

  std::mutex budget_mutex_;  // Taken before the other, and held while a server is asked.
  std::unique_ptr<DiskBudget> budget_;
  const Room first_share_;

  std::mutex mutex_;  // Guards all below.
  FrameStore frames_;
  std::unique_ptr<BufferStore> buffers_;  // Set by the constructor.
  std::string stem_;
  std::string process_;  // Its message, less the command and the libraries.
  uint64_t paused_calls_ = 0;
  bool deleted_ = false;
  bool consolidated_ = false;
  bool warned_of_room_ = false;
  Buffer* heartbeat_ = nullptr;  // Null while there is no file of buffers.
  Part calls_;
  Part activities_;
};

}  // namespace libprof
