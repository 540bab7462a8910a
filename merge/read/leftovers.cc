#include "merge/read/leftovers.h"

#include <cstring>
#include <memory>

#include "merge/read/frame_scanner.h"
#include "proto/buffer_snapshot.h"
#include "proto/event_decoder.h"
#include "proto/format.h"
#include "proto/message_writer.h"

namespace libprof {
namespace {

// The header is read before the data, so that all it commits is there, and again after, to see that
// the buffer was not emptied meanwhile. False if it was: its chunk is then in the trace.
bool CopyBuffer(const File& file, uint64_t offset, Buffer& buffer) {
  const auto read = [&](uint64_t at, auto& into) {
    std::string bytes;
    file.Read(offset + at, sizeof into, bytes);
    bytes.resize(sizeof into);
    std::memcpy(&into, bytes.data(), sizeof into);
  };
  read(0, buffer.header);
  read(offsetof(Buffer, data), buffer.data);
  BufferHeader after{};
  read(0, after);
  // A run of polls changes in place, so a thread that moved on may have left ours half old.
  if (after.commit != buffer.header.commit) buffer.header.commit &= ~CommitWord::kPolling;
  return after.generation == buffer.header.generation;
}

}  // namespace

std::filesystem::path BuffersPath(const std::filesystem::path& trace_path) {
  const std::string name = trace_path.string();
  return name.substr(0, name.size() - kTraceSuffix.size()) + std::string(kBuffersSuffix);
}

Leftovers ReadLeftovers(const std::filesystem::path& trace_path) {
  Leftovers leftovers;
  const std::filesystem::path path = BuffersPath(trace_path);
  try {
    const File file = File::OpenToRead(path);
    const uint64_t size = file.Size();
    leftovers.present = size >= sizeof(Buffer);
    const auto buffer = std::make_unique<Buffer>();
    for (uint64_t offset = 0; offset + sizeof(Buffer) <= size; offset += sizeof(Buffer)) {
      if (!CopyBuffer(file, offset, *buffer) || buffer->header.magic == 0) continue;
      try {
        if (buffer->header.magic != kBufferMagic) throw DecodeError("not a buffer");
        RequireKnownVersion(path, buffer->header.format_version);
        std::optional<BufferSnapshot> snapshot = TakeSnapshot(*buffer);
        if (!snapshot) continue;
        std::string chunk = std::move(snapshot->definitions);
        WriteChunkEnd(snapshot->end_ticks, snapshot->calls, snapshot->events.size(), chunk);
        leftovers.buffers.push_back({buffer->header.process_id, chunk + snapshot->events,
                                     snapshot->open_call, snapshot->open_shape});
      } catch (const DecodeError&) {
        leftovers.damaged = true;
      }
    }
  } catch (const NewerFormatError&) {
    throw;
  } catch (const Error&) {
    // A process removes the file when it finishes.
    leftovers.damaged = std::filesystem::exists(path);
  }
  return leftovers;
}

}  // namespace libprof
