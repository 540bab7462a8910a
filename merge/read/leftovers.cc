#include "merge/read/leftovers.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <memory>

#include "merge/read/frame_scanner.h"
#include "merge/read/paths.h"
#include "proto/event_decoder.h"
#include "proto/local_buffers.h"

namespace libprof {
namespace {

namespace fs = std::filesystem;

constexpr int kSnapshotTries = 4;

// The header is read before the data, so that all it commits is there, and again after, to see that
// the buffer was not emptied meanwhile. False if it was, or if it is a copy that was being written.
bool TryRead(const File& file, uint64_t offset, Buffer& buffer) {
  const auto read = [&](uint64_t at, auto& into) {
    std::string bytes;
    file.Read(offset + at, sizeof into, bytes);
    bytes.resize(sizeof into);
    std::memcpy(&into, bytes.data(), sizeof into);
  };
  BufferHeader before{};
  read(0, before);
  read(0, buffer.header);
  if (!before.HasOpenCallOf(buffer.header)) before.commit &= ~CommitWord::kOfOpenCall;
  read(0, buffer);
  if (const uint64_t checksum = std::exchange(buffer.header.checksum, 0); checksum != 0) {
    const bool whole = checksum == ChecksumOf(buffer);
    buffer.header.checksum = checksum;
    return whole;
  }
  before.commit = CommitWord::Settled(before.commit, buffer.header.commit);
  read(0, buffer.header);
  const bool stayed = buffer.header.generation == before.generation;
  buffer.header = before;
  return stayed;
}

LeftHeartbeat HeartbeatOf(const Buffer& buffer) {
  LeftHeartbeat left{.process_id = buffer.header.process_id,
                     .progress_sources = buffer.header.progress_sources};
  if (buffer.header.format_version > 3) left.overhead_ticks = buffer.header.overhead_ticks;
  std::memcpy(&left.heartbeat, buffer.Data().data(), sizeof left.heartbeat);
  const std::string_view rest(reinterpret_cast<const char*>(&buffer.Data()[sizeof left.heartbeat]),
                              buffer.Data().size() - sizeof left.heartbeat);
  left.process = rest.substr(0, left.heartbeat.process_bytes);
  left.local_path = rest.substr(left.process.size(), left.heartbeat.path_bytes);
  const std::string_view last = rest.substr(left.process.size() + left.local_path.size());
  left.trace_path = last.substr(0, last.find('\0'));
  return left;
}

void Add(const fs::path& path, const Buffer& buffer, Leftovers& leftovers) {
  const BufferHeader& header = buffer.header;
  if (header.magic != kBufferMagic) throw DecodeError("not a buffer");
  RequireKnownVersion(path, header.format_version);
  leftovers.are_copies = leftovers.are_copies || header.checksum != 0;
  if (header.content == Content::kHeartbeat) {
    leftovers.heartbeat = HeartbeatOf(buffer);
    return;
  }
  std::optional<BufferSnapshot> snapshot = TakeSnapshot(buffer);
  if (!snapshot) return;
  leftovers.buffers.push_back({header.process_id, std::move(*snapshot)});
}

Leftovers ReadFile(const fs::path& path) {
  Leftovers leftovers;
  try {
    const File file = File::OpenToRead(path);
    const uint64_t size = file.Size();
    leftovers.exists = true;
    const auto buffer = std::make_unique<Buffer>();
    for (uint64_t offset = 0; offset + sizeof(Buffer) <= size; offset += sizeof(Buffer)) {
      bool whole = false;
      for (int i = 0; i < kSnapshotTries && !whole; ++i) whole = TryRead(file, offset, *buffer);
      leftovers.has_buffers =
          leftovers.has_buffers || buffer->header.content != Content::kHeartbeat;
      try {
        // The chunk of a buffer that was emptied is in the trace.
        if (!whole && buffer->header.checksum != 0) throw DecodeError("the copy is torn");
        if (whole && buffer->header.magic != 0) Add(path, *buffer, leftovers);
      } catch (const DecodeError&) {
        leftovers.damaged = true;
      }
    }
  } catch (const NewerFormatError&) {
    throw;
  } catch (const Error&) {
    // A process removes the file when it finishes.
    std::error_code ignored;
    leftovers.damaged = fs::exists(path, ignored);
  }
  return leftovers;
}

bool IsOwnFile(const fs::path& path) {
  struct stat status {};
  return lstat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) && status.st_uid == geteuid();
}

void Collect(const fs::path& local_path, const fs::path& trace_path) {
  constexpr uint64_t kMaxBytes = uint64_t{1} << 30;
  try {
    if (!IsOwnFile(local_path)) return;
    File collected = File::CreateTemporary(fs::absolute(trace_path).parent_path());
    collected.Write(0, libprof::ReadFile(local_path, kMaxBytes));
    collected.Publish(BuffersPath(trace_path));
    std::error_code ignored;
    fs::remove(local_path, ignored);
  } catch (const Error&) {
    return;  // They are still read where they are.
  }
}

}  // namespace

Leftovers ReadLeftovers(const fs::path& trace_path, uint64_t process_id) {
  Leftovers copies = ReadFile(BuffersPath(trace_path));
  if (copies.heartbeat && !copies.are_copies) return copies;
  // With no room for copies, nothing says where the originals are.
  std::vector<std::string> paths;
  if (copies.heartbeat && copies.heartbeat->local_path.ends_with(kBuffersSuffix)) {
    paths.push_back(copies.heartbeat->local_path);
    process_id = copies.heartbeat->process_id;
  } else {
    for (const std::string& folder : AllLocalFolders())
      paths.push_back(LocalBuffersPath(folder, process_id));
  }
  for (const std::string& path : paths) {
    Leftovers originals = ReadFile(path);
    // Another host may see the folder too, and with older pages.
    if (!originals.heartbeat || originals.heartbeat->process_id != process_id ||
        (copies.heartbeat &&
         originals.heartbeat->heartbeat.ticks < copies.heartbeat->heartbeat.ticks)) {
      continue;
    }
    // A copy of the run must not take them from the run itself.
    std::error_code error;
    const fs::path home = originals.heartbeat->trace_path;
    if (originals.heartbeat->heartbeat.HasEnded() &&
        (!fs::exists(home, error) || fs::equivalent(home, trace_path, error)))
      Collect(path, trace_path);
    return originals;
  }
  return copies;
}

}  // namespace libprof
