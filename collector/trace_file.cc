#include "collector/trace_file.h"

#include <sys/mman.h>
#include <unistd.h>

#include <system_error>

#include "collector/clock.h"
#include "collector/guards.h"
#include "collector/host.h"
#include "collector/log.h"
#include "proto/buffer_snapshot.h"
#include "proto/message_writer.h"

namespace libprof {
namespace {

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

Pulse& PulseIn(Buffer& buffer) { return *reinterpret_cast<Pulse*>(buffer.data.data()); }

}  // namespace

TraceFile::TraceFile(const std::string& stem, const ProcessInfo& process,
                     const TraceOptions& options)
    : flush_ns_(options.flush_ns),
      window_(options.start_ns, options.stop_ns),
      frames_(stem, process) {
  try {
    Describe(stem, process);
    buffers_ = std::make_unique<BufferStore>(stem, process.id, options.buffer_folder);
    StartPulse();
  } catch (...) {
    frames_.RemoveTrace();
    throw;
  }
}

void TraceFile::MoveTo(const std::string& stem, const ProcessInfo& process) {
  const std::lock_guard lock(mutex_);
  frames_.MoveTo(stem, process, [&] { buffers_->MoveTo(stem); });
  Describe(stem, process);
  if (pulse_ != nullptr) FillPulse();
}

void TraceFile::Describe(const std::string& stem, const ProcessInfo& process) {
  stem_ = stem;
  ProcessInfo brief = process;
  brief.command.clear();
  brief.libraries.clear();
  process_.clear();
  WriteProcess(brief, process_);
  on_network_ = MayBeOnNetwork(stem + std::string(kTraceSuffix));
}

void TraceFile::StartPulse() {
  pulse_ = &buffers_->Add(Content::kPulse);
  PulseIn(*pulse_) = {.ticks = Clock::Now(), .unix_ns = Clock::UnixNs()};
  FillPulse();
}

void TraceFile::FillPulse() noexcept {
  Pulse& pulse = PulseIn(*pulse_);
  pulse.flush_ns = on_network_ || buffers_->takes_copies() ? flush_ns_ : 0;
  const std::string_view path = buffers_->LocalPath();
  if (sizeof pulse + process_.size() + path.size() > pulse_->data.size()) return;
  std::ranges::copy(path, std::ranges::copy(process_, &pulse_->data[sizeof pulse]).out);
  pulse.process_bytes = static_cast<uint32_t>(process_.size());
  pulse.path_bytes = static_cast<uint32_t>(path.size());
}

Buffer& TraceFile::AcquireBuffer(FrameKind kind) {
  const std::lock_guard lock(mutex_);
  Part& part = PartOf(kind);
  if (!part.idle_buffers.empty()) {
    Buffer* buffer = part.idle_buffers.back();
    part.idle_buffers.pop_back();
    return *buffer;
  }
  if (pulse_ == nullptr && !part.finished) StartPulse();
  const Content content = kind == FrameKind::kActivities ? Content::kActivities : Content::kChunk;
  Buffer& buffer = part.finished ? buffers_->AddUnmapped(content) : buffers_->Add(content);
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
  if (PartOf(kind).finished) return false;
  bool written = false;
  try {
    write();
    written = true;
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
    if (pulse_ != nullptr) PulseIn(*pulse_).paused_calls = paused_calls_;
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

void TraceFile::AddLink(const LinkInfo& link) noexcept {
  const IoGuard io_guard;
  const std::lock_guard lock(mutex_);
  AppendRecords(FrameKind::kChunk, 0, [&] {
    std::string message;
    WriteLink(link, message);
    frames_.Keep(FrameKind::kLink, {message});
  });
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

void TraceFile::Finish(FrameKind kind) noexcept {
  const IoGuard io_guard;
  const std::unique_lock lock = LockUnlessStuck(mutex_);
  Part& part = PartOf(kind);
  if (!lock || part.finished) return;
  try {
    for (const Buffer* buffer : part.buffers) {
      part.all_sealed = SealSnapshot(*buffer) && part.all_sealed;
    }
    std::string ending;
    WriteEnding({Clock::ReadPoint(), frames_.records(FrameKind::kChunk), unrecorded_calls_,
                 frames_.records(FrameKind::kActivities), unrecorded_activities_,
                 kind == FrameKind::kActivities, paused_activities_, process_, paused_calls_},
                ending);
    frames_.Keep(FrameKind::kEnding, {ending});
  } catch (const std::exception& error) {
    part.all_sealed = false;
    WarnOfLoss(error);
  }
  part.finished = true;
  const auto is_done = [](const Part& any) {
    return any.all_sealed && (any.finished || any.buffers.empty());
  };
  if (is_done(calls_) && is_done(activities_)) {
    buffers_->RemoveFiles();
    pulse_ = nullptr;
  }
  frames_.Close();
}

void TraceFile::NoteFate(Pulse::Fate fate, int exit_status) noexcept {
  const IoGuard io_guard;
  const std::unique_lock lock = LockUnlessStuck(mutex_);
  if (!lock || pulse_ == nullptr) return;
  if (Pulse& pulse = PulseIn(*pulse_); pulse.fate == Pulse::Fate::kNone) {
    pulse.ticks = Clock::Now();
    pulse.unix_ns = Clock::UnixNs();
    pulse.exit_status = static_cast<uint8_t>(exit_status);
    pulse.fate = fate;
  }
  WriteCopies();
  buffers_->RemoveLocalFile();
}

uint32_t* TraceFile::Beat(const Load& load) noexcept {
  const std::lock_guard lock(mutex_);
  if (pulse_ == nullptr) return nullptr;
  Pulse& pulse = PulseIn(*pulse_);
  if (pulse.fate == Pulse::Fate::kNone) {
    pulse.ticks = Clock::Now();
    pulse.unix_ns = Clock::UnixNs();
    pulse.cpu_ns_per_s = load.cpu_ns_per_s;
    pulse.sleeps_per_s = load.sleeps_per_s;
  }
  return &pulse.owner;
}

void TraceFile::WriteCopies() noexcept {
  try {
    buffers_->WriteCopies();
  } catch (const std::exception& error) {
    WarnOfLoss(error);
  }
}

// The waiting is done without the lock, which the program's threads need. The buffers go first, so
// that the trace which another host sees is never older than they are.
void TraceFile::Flush() noexcept {
  std::vector<int> descriptors;
  std::vector<Buffer*> mappings;
  try {
    const std::lock_guard lock(mutex_);
    if (pulse_ == nullptr) return;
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
