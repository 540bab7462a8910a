#pragma once

#include <atomic>
#include <filesystem>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "collector/owned_file.h"
#include "proto/buffer_layout.h"
#include "proto/framing.h"
#include "proto/messages.h"

namespace libprof {

// One process's files: the trace, and beside it the buffers that its threads fill.
//
// Invariant: a committed event is in a buffer or in the trace at every instant. A chunk is written
// before its buffer is emptied, and a reader that finds it in both takes it once.
// Threads: any thread may call anything; a buffer is written only by the thread that holds it.
class TraceFile {
 public:
  // Creates <stem>.trace.pb and <stem>.buffers, or throws std::system_error.
  TraceFile(const std::string& stem, const ProcessInfo& process);
  TraceFile(const TraceFile&) = delete;
  TraceFile& operator=(const TraceFile&) = delete;
  ~TraceFile();

  // An empty buffer. Where none can be mapped it is plain memory, which a kill loses.
  Buffer& AcquireBuffer();
  void ReleaseBuffer(Buffer& buffer);

  // Moves a buffer's committed content to the trace. A chunk that cannot be written is dropped
  // with a warning; the counts in later chunks and in the ending show the loss.
  void Seal(Buffer& buffer, uint64_t end_ticks, uint64_t calls) noexcept;

  void AddLink(const LinkInfo& link) noexcept;

  // Seals what every thread has committed and ends the trace. Later chunks are discarded.
  void Finish() noexcept;

  uint32_t NextThread() noexcept { return threads_++; }
  uint32_t threads() const noexcept { return threads_; }
  uint32_t NextChunkStamp() noexcept { return ++chunk_stamps_; }
  void CountUnrecordedCall() noexcept { ++unrecorded_calls_; }
  uint64_t unrecorded_calls() const noexcept { return unrecorded_calls_; }

 private:
  void AppendMessage(FrameKind kind, std::initializer_list<std::string_view> pieces);
  bool AppendChunk(std::string_view definitions, std::string_view events, uint64_t end_ticks,
                   uint64_t calls) noexcept;
  bool SealSnapshot(const Buffer& buffer);

  const uint64_t process_id_;
  std::atomic<uint32_t> threads_ = 0;
  std::atomic<uint32_t> chunk_stamps_ = 0;
  std::atomic<uint64_t> unrecorded_calls_ = 0;

  std::mutex mutex_;                  // Guards all below.
  std::unique_ptr<OwnedFile> trace_;  // Null once finished.
  std::unique_ptr<OwnedFile> buffers_file_;
  std::vector<Buffer*> buffers_;
  std::vector<Buffer*> idle_buffers_;
  std::string chunk_end_;
  std::string frame_;
  uint64_t calls_ = 0;
};

}  // namespace libprof
