#include "collector/local_buffers.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cstring>

#include "collector/clock.h"
#include "collector/host.h"
#include "collector/log.h"
#include "collector/owned_file.h"
#include "proto/buffer_layout.h"
#include "proto/local_buffers.h"

namespace libprof {
namespace {

// The run may only be out of sight from here, or have been moved and be about to be read.
constexpr uint64_t kOrphanNs = kNsPerSecond * 60 * 60 * 24;

// The id is the first field of a trace's first frame.
bool IsTraceOf(const std::string& path, uint64_t process_id) {
  std::error_code error;
  if (!path.ends_with(kTraceSuffix) || !std::filesystem::is_regular_file(path, error)) return false;
  const std::string_view id(reinterpret_cast<const char*>(&process_id), sizeof process_id);
  return ReadSmallFile(path, 1).find(id) != std::string::npos;
}

void CopyInto(const std::string& trace_path, const std::string& local_path, size_t bytes) {
  const std::string stem = trace_path.substr(0, trace_path.size() - kTraceSuffix.size());
  const std::string content = ReadSmallFile(local_path, bytes);
  if (content.size() != bytes) return;  // Another process has been quicker.
  OwnedFile copy(stem + ".collected-" + std::to_string(RandomId()));
  try {
    copy.Append(content);
    copy.Rename(stem + std::string(kBuffersSuffix));
  } catch (const std::system_error&) {
    copy.Remove();
    throw;
  }
  unlink(local_path.c_str());
}

// False if it is a live process's, or is to stay for another reason.
bool CollectFile(const std::string& path) {
  // The heartbeat comes first, and this much of it has its texts.
  constexpr size_t kStartBytes = 8192;
  struct stat file {};
  if (lstat(path.c_str(), &file) != 0 || !S_ISREG(file.st_mode) || file.st_uid != geteuid())
    return false;
  std::string start = ReadSmallFile(path, kStartBytes);
  start.resize(kStartBytes);
  BufferHeader header{};
  Heartbeat heartbeat{};
  std::memcpy(&header, start.data(), sizeof header);
  std::memcpy(&heartbeat, &start[Buffer::kHeaderBytes], sizeof heartbeat);
  if (header.magic != kBufferMagic || header.format_version > kFormatVersion ||
      header.content != Content::kHeartbeat || !heartbeat.HasEnded()) {
    return false;
  }
  const size_t at =
      Buffer::kHeaderBytes + sizeof heartbeat + heartbeat.process_bytes + heartbeat.path_bytes;
  const std::string trace_path = start.c_str() + std::min(at, start.size());
  if (IsTraceOf(trace_path, header.process_id)) {
    CopyInto(trace_path, path, static_cast<size_t>(file.st_size));
    return true;
  }
  return Clock::UnixNs() > heartbeat.unix_ns + kOrphanNs && unlink(path.c_str()) == 0;
}

}  // namespace

void CollectLocalBuffers(size_t most) {
  for (const std::string& folder : AllLocalFolders()) {
    std::error_code error;
    for (std::filesystem::directory_iterator entry(folder, error), end; entry != end && most != 0;
         entry.increment(error)) {
      const std::string name = entry->path().filename();
      if (!name.starts_with(kLocalBuffersPrefix) || !name.ends_with(kBuffersSuffix)) continue;
      try {
        if (CollectFile(entry->path())) --most;
      } catch (const std::system_error& failure) {
        log::Debug(failure.what());
        --most;
      }
    }
  }
}

}  // namespace libprof
