#include "collector/trace_file.h"

#include <sys/mman.h>

#include <system_error>

#include "collector/clock.h"
#include "collector/guards.h"
#include "collector/log.h"
#include "proto/buffer_snapshot.h"
#include "proto/format.h"
#include "proto/framing.h"
#include "proto/message_writer.h"

namespace libprof {
namespace {

void WarnOfLoss(const std::exception& error) noexcept {
  try {
    log::WarnOnce(std::string("cannot write the trace (") + error.what() +
                  "). The program goes on without the calls lost. Keep LIBPROF_DIR in place, on a "
                  "disk with room.");
  } catch (const std::bad_alloc&) {
    log::WarnOnce("out of memory; part of the trace is lost");
  }
}

}  // namespace

TraceFile::TraceFile(const std::string& stem, const ProcessInfo& process)
    : process_id_(process.id),
      trace_(std::make_unique<OwnedFile>(stem + std::string(kTraceSuffix))) {
  try {
    std::string message;
    WriteProcess(process, message);
    frame_.reserve(Buffer::kBytes);
    AppendFileHeader(frame_);
    AppendFrame(FrameKind::kProcess, {message}, frame_);
    trace_->Append(frame_);
    buffers_file_ = std::make_unique<OwnedFile>(stem + std::string(kBuffersSuffix));
  } catch (...) {
    trace_->Remove();
    throw;
  }
}

TraceFile::~TraceFile() {
  for (Buffer* buffer : buffers_) munmap(buffer, sizeof(Buffer));
}

Buffer& TraceFile::AcquireBuffer() {
  const std::lock_guard lock(mutex_);
  if (!idle_buffers_.empty()) {
    Buffer* buffer = idle_buffers_.back();
    idle_buffers_.pop_back();
    return *buffer;
  }
  void* memory = nullptr;
  try {
    if (buffers_file_) memory = buffers_file_->AppendMapped(sizeof(Buffer));
  } catch (const std::system_error& error) {
    log::WarnOnce(std::string("cannot map a buffer (") + error.what() +
                  "), so a killed job would lose its last calls. Set LIBPROF_DIR to a file system "
                  "that has room and allows shared mappings.");
  }
  if (memory == nullptr) {
    memory =
        mmap(nullptr, sizeof(Buffer), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) throw std::bad_alloc();
  }
  Buffer& buffer = *buffers_.emplace_back(static_cast<Buffer*>(memory));
  idle_buffers_.reserve(buffers_.capacity());  // So that ReleaseBuffer cannot fail.
  buffer.header.format_version = kFormatVersion;
  buffer.header.process_id = process_id_;
  __atomic_store_n(&buffer.header.magic, kBufferMagic, __ATOMIC_RELEASE);
  return buffer;
}

void TraceFile::ReleaseBuffer(Buffer& buffer) {
  const std::lock_guard lock(mutex_);
  idle_buffers_.push_back(&buffer);
}

void TraceFile::AppendMessage(FrameKind kind, std::initializer_list<std::string_view> pieces) {
  frame_.clear();
  AppendFrame(kind, pieces, frame_);
  trace_->Append(frame_);
}

bool TraceFile::AppendChunk(std::string_view definitions, std::string_view events,
                            uint64_t end_ticks, uint64_t calls) noexcept {
  calls_ += calls;
  try {
    chunk_end_.clear();
    WriteChunkEnd(end_ticks, calls, events.size(), chunk_end_);
    AppendMessage(FrameKind::kChunk, {definitions, chunk_end_, events});
    return true;
  } catch (const std::exception& error) {
    WarnOfLoss(error);
    return false;
  }
}

void TraceFile::Seal(Buffer& buffer, uint64_t end_ticks, uint64_t calls) noexcept {
  const IoGuard io_guard;
  const std::lock_guard lock(mutex_);
  BufferHeader& header = buffer.header;
  const std::string_view data(reinterpret_cast<const char*>(buffer.data.data()),
                              buffer.data.size());
  if (trace_ && (header.commit & CommitWord::kPaused) == 0) {
    AppendChunk(data.substr(data.size() - CommitWord::DefinitionBytes(header.commit)),
                data.substr(0, CommitWord::EventBytes(header.commit)), end_ticks, calls);
  }
  __atomic_store_n(&header.commit, 0, __ATOMIC_SEQ_CST);
  __atomic_store_n(&header.generation, header.generation + 1, __ATOMIC_SEQ_CST);
}

void TraceFile::AddLink(const LinkInfo& link) noexcept {
  const IoGuard io_guard;
  const std::lock_guard lock(mutex_);
  try {
    std::string message;
    WriteLink(link, message);
    if (trace_) AppendMessage(FrameKind::kLink, {message});
  } catch (const std::exception& error) {
    WarnOfLoss(error);
  }
}

// Other threads' recorders are not ours to touch, so their buffers are read as a reader would.
bool TraceFile::SealSnapshot(const Buffer& buffer) {
  const std::optional<BufferSnapshot> snapshot = TakeSnapshot(buffer);
  if (!snapshot) return true;
  if (snapshot->open_call) CountUnrecordedCall();
  return snapshot->events.empty() ||
         AppendChunk(snapshot->definitions, snapshot->events, snapshot->end_ticks, snapshot->calls);
}

void TraceFile::Finish() noexcept {
  const IoGuard io_guard;
  const std::lock_guard lock(mutex_);
  if (!trace_) return;
  try {
    bool all_sealed = true;
    for (const Buffer* buffer : buffers_) all_sealed = SealSnapshot(*buffer) && all_sealed;
    std::string ending;
    WriteEnding(Clock::ReadPoint(), calls_, unrecorded_calls_, ending);
    AppendMessage(FrameKind::kEnding, {ending});
    if (all_sealed) buffers_file_->Remove();
  } catch (const std::exception& error) {
    WarnOfLoss(error);
  }
  trace_.reset();
  buffers_file_.reset();
}

}  // namespace libprof
