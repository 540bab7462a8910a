#include "collector/trace_file.h"

#include <sys/mman.h>
#include <unistd.h>

#include <system_error>

#include "collector/clock.h"
#include "collector/guards.h"
#include "collector/log.h"
#include "proto/buffer_snapshot.h"
#include "proto/message_writer.h"
#include "proto/text.h"

namespace libprof {
namespace {

// The trace, the buffers and the readings.
constexpr uint64_t kNeededFiles = 3;
// For the heartbeat and a thread's buffer, with as much again for frames.
constexpr uint64_t kBytesForBuffers = 4 * Buffer::kBytes;

std::unique_ptr<DiskBudget> BudgetFor(const std::string& stem, const ProcessInfo& process) {
  return std::make_unique<DiskBudget>(std::filesystem::path(stem).parent_path(), process);
}

uint64_t SpareFiles(const Room& share) {
  if (share.files < kNeededFiles) throw std::system_error(ENOSPC, std::generic_category());
  return share.files - kNeededFiles;
}

void WarnOfLoss(const std::exception& error) noexcept {
  try {
    log::WarnOnceInJob(std::string("cannot write the trace (") + error.what() +
                       "). The program goes on without the calls lost. Keep LIBPROF_DIR in place, "
                       "on a disk with room.");
  } catch (const std::bad_alloc&) {
    log::WarnOnce("out of memory; part of the trace is lost");
  }
}

FrameKind KindOf(const Buffer& buffer) {
  return buffer.header.content == Content::kActivities ? FrameKind::kActivities : FrameKind::kChunk;
}

uint64_t CountOf(std::span<const FrameTotal> totals) {
  uint64_t records = 0;
  for (const FrameTotal& part : totals) records += part.total.count;
  return records;
}

Heartbeat& HeartbeatIn(Buffer& buffer) { return *reinterpret_cast<Heartbeat*>(buffer.data.data()); }

}  // namespace

TraceFile::TraceFile(const std::string& stem, const ProcessInfo& process,
                     const TraceOptions& options)
    : flush_ns_(options.flush_ns),
      window_(options.start_ns, options.stop_ns),
      budget_(BudgetFor(stem, process)),
      first_share_(budget_->Share(0)),
      frames_(stem, process, SpareFiles(first_share_)) {
  try {
    Describe(stem, process);
    buffers_ = std::make_unique<BufferStore>(stem, process.id, options.buffer_folder,
                                             first_share_.bytes >= kBytesForBuffers);
    StartHeartbeat();
    SetRoom(first_share_.bytes);
  } catch (...) {
    frames_.RemoveTrace();
    throw;
  }
}

void TraceFile::MoveTo(const std::string& stem, const ProcessInfo& process) {
  std::unique_ptr<DiskBudget> budget = BudgetFor(stem, process);
  const std::scoped_lock locks(budget_mutex_, mutex_);
  frames_.MoveTo(stem, process, [&] { buffers_->MoveTo(stem); });
  budget_ = std::move(budget);
  Describe(stem, process);
  if (heartbeat_ != nullptr) FillHeartbeat();
}

void TraceFile::Describe(const std::string& stem, const ProcessInfo& process) {
  stem_ = stem;
  ProcessInfo brief = process;
  brief.command.clear();
  brief.libraries.clear();
  process_.clear();
  WriteProcess(brief, process_);
  on_network_ = budget_->on_network();
}

void TraceFile::StartHeartbeat() {
  heartbeat_ = &buffers_->Add(Content::kHeartbeat);
  HeartbeatIn(*heartbeat_) = {.ticks = Clock::Now(), .unix_ns = Clock::UnixNs()};
  FillHeartbeat();
}

void TraceFile::FillHeartbeat() noexcept {
  Heartbeat& heartbeat = HeartbeatIn(*heartbeat_);
  heartbeat.flush_ns = on_network_ || buffers_->takes_copies() ? flush_ns_ : 0;
  const std::string_view path = buffers_->LocalPath();
  const std::array<std::string_view, 4> texts{process_, path,
                                              path.empty() ? "" : std::string_view(stem_),
                                              path.empty() ? "" : kTraceSuffix};
  size_t at = sizeof heartbeat;
  for (const std::string_view text : texts) {
    if (at + text.size() >= heartbeat_->data.size()) return;
    at += text.copy(reinterpret_cast<char*>(&heartbeat_->data[at]), text.size());
  }
  heartbeat_->data[at] = 0;
  heartbeat.process_bytes = static_cast<uint32_t>(process_.size());
  heartbeat.path_bytes = static_cast<uint32_t>(path.size());
}

Buffer& TraceFile::AcquireBuffer(FrameKind kind) {
  const std::lock_guard lock(mutex_);
  Part& part = PartOf(kind);
  if (!part.idle_buffers.empty()) {
    Buffer* buffer = part.idle_buffers.back();
    part.idle_buffers.pop_back();
    return *buffer;
  }
  const bool is_kept = !part.finished && !deleted_;
  if (heartbeat_ == nullptr && is_kept) StartHeartbeat();
  const Content content = kind == FrameKind::kActivities ? Content::kActivities : Content::kChunk;
  Buffer& buffer = is_kept ? buffers_->Add(content) : buffers_->AddUnmapped(content);
  part.buffers.push_back(&buffer);
  part.idle_buffers.reserve(part.buffers.capacity());  // So that ReleaseBuffer cannot fail.
  // Readers find the local file through the copies.
  if (part.buffers.size() == 1) WriteCopies();
  return buffer;
}

void TraceFile::ReleaseBuffer(Buffer& buffer) {
  const std::lock_guard lock(mutex_);
  PartOf(KindOf(buffer)).idle_buffers.push_back(&buffer);
}

template <typename Write>
bool TraceFile::AppendRecords(FrameKind kind, uint64_t records, Write write) noexcept {
  if (PartOf(kind).finished || deleted_) return false;
  bool written = false;
  try {
    write();
    written = true;
    WarnIfShortOfRoom();
  } catch (const std::exception& error) {
    WarnOfLoss(error);
  }
  frames_.records(kind) += records;
  return written;
}

void TraceFile::AppendFrame(FrameKind kind, FrameStore::Pieces pieces,
                            std::span<const FrameTotal> totals) noexcept {
  const uint64_t records = CountOf(totals);
  AppendRecords(kind, records, [&] {
    // Such a frame is there for the GPU's status, which no total holds.
    if (kind == FrameKind::kActivities && records == 0) return frames_.Keep(kind, pieces);
    frames_.Append(kind, pieces, totals);
  });
}

void TraceFile::Seal(Buffer& buffer, std::string_view end,
                     std::span<const FrameTotal> totals) noexcept {
  const IoGuard io_guard;
  const std::lock_guard lock(mutex_);
  BufferHeader& header = buffer.header;
  const std::string_view data(reinterpret_cast<const char*>(buffer.data.data()),
                              buffer.data.size());
  if ((header.commit & CommitWord::kPaused) == 0) {
    AppendFrame(KindOf(buffer),
                {data.substr(data.size() - CommitWord::DefinitionBytes(header.commit)), end,
                 data.substr(0, CommitWord::EventBytes(header.commit))},
                totals);
  } else {
    paused_calls_ += CountOf(totals);
    if (heartbeat_ != nullptr) HeartbeatIn(*heartbeat_).paused_calls = paused_calls_;
  }
  __atomic_store_n(&header.commit, 0, __ATOMIC_SEQ_CST);
  __atomic_store_n(&header.generation, header.generation + 1, __ATOMIC_SEQ_CST);
}

void TraceFile::AddActivities(FrameStore::Pieces pieces,
                              std::span<const FrameTotal> totals) noexcept {
  const IoGuard io_guard;
  const std::lock_guard lock(mutex_);
  AppendFrame(FrameKind::kActivities, pieces, totals);
}

template <typename Info>
void TraceFile::KeepMessage(FrameKind kind, const Info& info,
                            void (*write)(const Info&, std::string&)) noexcept {
  const IoGuard io_guard;
  const std::lock_guard lock(mutex_);
  AppendRecords(FrameKind::kChunk, 0, [&] {
    std::string message;
    write(info, message);
    frames_.Keep(kind, {message});
  });
}

void TraceFile::AddLink(const LinkInfo& link) noexcept {
  KeepMessage(FrameKind::kLink, link, WriteLink);
}

void TraceFile::AddNote(const NoteInfo& note) noexcept {
  KeepMessage(FrameKind::kNote, note, WriteNote);
}

// Other threads' recorders are not ours to touch, so their buffers are read as a reader would.
bool TraceFile::SealSnapshot(const Buffer& buffer) {
  const auto copy = std::make_unique<Buffer>();
  CopyLive(buffer, *copy);
  const std::optional<BufferSnapshot> snapshot = TakeSnapshot(*copy);
  if (snapshot && snapshot->paused) paused_calls_ += snapshot->records;
  if (!snapshot || snapshot->paused) return true;
  if (snapshot->open_call) CountUnrecordedCall();
  return snapshot->empty || AppendRecords(snapshot->kind, snapshot->records, [&] {
           frames_.Keep(snapshot->kind, {snapshot->message});
         });
}

void TraceFile::Finish(FrameKind kind, int exit_status) noexcept {
  const IoGuard io_guard;
  const std::unique_lock lock = LockUnlessStuck(mutex_);
  Part& part = PartOf(kind);
  if (!lock || part.finished || deleted_) return;
  try {
    for (const Buffer* buffer : part.buffers) {
      part.all_sealed = SealSnapshot(*buffer) && part.all_sealed;
    }
    frames_.KeepTotals();
    std::string ending;
    WriteEnding({Clock::ReadPoint(), frames_.records(FrameKind::kChunk), unrecorded_calls_,
                 frames_.records(FrameKind::kActivities), unrecorded_activities_,
                 kind == FrameKind::kActivities, paused_activities_, process_, paused_calls_,
                 overhead_ticks_, static_cast<uint8_t>(exit_status)},
                ending);
    frames_.Keep(FrameKind::kEnding, {ending});
  } catch (const std::exception& error) {
    part.all_sealed = false;
    WarnOfLoss(error);
  }
  part.finished = true;
  has_finished_calls_ = calls_.finished;
  const auto is_done = [](const Part& any) {
    return any.all_sealed && (any.finished || any.buffers.empty());
  };
  if (is_done(calls_) && is_done(activities_)) {
    buffers_->RemoveFiles();
    heartbeat_ = nullptr;
  }
  frames_.Close();
}

void TraceFile::NoteExitReason(Heartbeat::ExitReason exit_reason, int exit_status) noexcept {
  const IoGuard io_guard;
  const std::unique_lock lock = LockUnlessStuck(mutex_);
  if (!lock || heartbeat_ == nullptr) return;
  if (Heartbeat& heartbeat = HeartbeatIn(*heartbeat_);
      heartbeat.exit_reason == Heartbeat::ExitReason::kNone) {
    heartbeat.ticks = Clock::Now();
    heartbeat.unix_ns = Clock::UnixNs();
    heartbeat.exit_status = static_cast<uint8_t>(exit_status);
    heartbeat.exit_reason = exit_reason;
  }
  if (WriteCopies()) buffers_->RemoveLocalFile();
}

void TraceFile::Consolidate(ReadingFiles readings) noexcept {
  const IoGuard io_guard;
  // Their descriptors are closed under the guard.
  const ReadingFiles files = std::move(readings);
  const std::unique_lock lock = LockUnlessStuck(mutex_);
  if (!lock || heartbeat_ != nullptr || deleted_ || std::exchange(consolidated_, true)) return;
  calls_.finished = activities_.finished = true;
  try {
    frames_.Consolidate(files, on_network_);
  } catch (const std::exception& error) {
    log::Debug(error.what());
  }
  frames_.Close();
}

uint32_t* TraceFile::Beat(const Load& load) noexcept {
  const auto read_progress_sources = read_progress_sources_.load();
  const ProgressSources progress_sources =
      read_progress_sources != nullptr ? read_progress_sources() : ProgressSources{};
  const std::lock_guard lock(mutex_);
  if (heartbeat_ == nullptr) return nullptr;
  Heartbeat& heartbeat = HeartbeatIn(*heartbeat_);
  if (heartbeat.exit_reason == Heartbeat::ExitReason::kNone) {
    heartbeat.ticks = Clock::Now();
    heartbeat.unix_ns = Clock::UnixNs();
    heartbeat.cpu_ns_per_s = load.cpu_ns_per_s;
    heartbeat.sleeps_per_s = load.sleeps_per_s;
    heartbeat_->header.progress_sources = progress_sources;
    heartbeat_->header.overhead_ticks = overhead_ticks_;
  }
  WriteCopies(/*with_heartbeat=*/false);
  return &heartbeat.owner;
}

bool TraceFile::WriteCopies(bool with_heartbeat) noexcept {
  try {
    return buffers_->WriteCopies(with_heartbeat);
  } catch (const std::exception& error) {
    WarnOfLoss(error);
    return false;
  }
}

// An eighth is left for the readings.
void TraceFile::SetRoom(uint64_t share_bytes) {
  const uint64_t bytes = share_bytes - share_bytes / 8;
  frames_.SetRoom(bytes - std::min(buffers_->bytes_in_run(), bytes));
}

void TraceFile::WarnIfShortOfRoom() {
  if (!frames_.was_short_of_room() || std::exchange(warned_of_room_, true)) return;
  log::WarnOnceInJob("the trace has used its share of the disk of " +
                     ShellWord(std::filesystem::path(stem_).parent_path().string()) +
                     ". The rest of that disk is left to the job: the trace keeps exact totals, "
                     "and fewer events. For more, set LIBPROF_DIR to a disk with more room.");
}

bool TraceFile::EnforceDiskBudget() noexcept {
  const IoGuard io_guard;
  const std::unique_lock budget_lock(budget_mutex_, std::try_to_lock);
  std::unique_lock lock = LockUnlessStuck(mutex_);
  if (!budget_lock || !lock || consolidated_) return true;
  try {
    if (!deleted_ && frames_.CloseDeleted()) {
      deleted_ = true;
      heartbeat_ = nullptr;
      frames_.Close();
      buffers_->Unmap();
      throw std::system_error(ENOENT, std::generic_category(), stem_ + std::string(kTraceSuffix));
    }
    if (deleted_) return false;
    const uint64_t held_bytes = frames_.bytes() + buffers_->bytes_in_run();
    lock.unlock();
    const Room share = budget_->Share(held_bytes);
    lock.lock();
    if (consolidated_) return true;
    SetRoom(share.bytes);
    // After the end there is no later frame to try again with.
    if (heartbeat_ == nullptr) frames_.KeepTotals();
    WarnIfShortOfRoom();
  } catch (const std::exception& error) {
    WarnOfLoss(error);
  }
  return !deleted_;
}

bool TraceFile::HasRoomToFinish() noexcept {
  if (!on_network_) EnforceDiskBudget();
  const std::unique_lock lock = LockUnlessStuck(mutex_);
  return !lock || frames_.HasRoomFor(Buffer::kBytes);
}

// The waiting is done without the lock, which the program's threads need. The buffers go first, so
// that the trace which another host sees is never older than they are.
void TraceFile::Flush() noexcept {
  std::vector<int> descriptors;
  std::vector<Buffer*> mappings;
  try {
    const std::lock_guard lock(mutex_);
    if (heartbeat_ == nullptr) return;
    WriteCopies();
    if (!on_network_) return;
    descriptors = frames_.TakeChangedDescriptors();
    descriptors.insert(descriptors.begin(), buffers_->descriptor());
    if (descriptors.front() < 0 && !buffers_->takes_copies()) mappings = buffers_->buffers();
  } catch (const std::bad_alloc&) {
    return;
  }
  for (Buffer* buffer : mappings) msync(buffer, sizeof *buffer, MS_SYNC);
  for (const int descriptor : descriptors) fdatasync(descriptor);
}

}  // namespace libprof
