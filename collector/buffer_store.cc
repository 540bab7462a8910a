#include "collector/buffer_store.h"

#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <utility>

#include "collector/file_system.h"
#include "collector/local_buffers.h"
#include "collector/log.h"
#include "proto/buffer_snapshot.h"
#include "proto/format.h"
#include "proto/local_buffers.h"
#include "proto/text.h"

namespace libprof {
namespace {

// Whatever a thread records or begins changes its header.
[[gnu::no_sanitize_thread]] bool HasChanged(const Buffer& live, const Buffer& copy) {
  const auto* now = reinterpret_cast<const volatile uint64_t*>(&live);
  for (size_t at = 0; at < sizeof(BufferHeader); at += sizeof *now) {
    uint64_t then = 0;
    __builtin_memcpy(&then, reinterpret_cast<const char*>(&copy) + at, sizeof then);
    if (now[at / sizeof *now] != then && at != offsetof(BufferHeader, checksum)) return true;
  }
  return false;
}

template <typename Whole>
[[gnu::no_sanitize_thread]] void CopyWords(const Whole& from, Whole& to) {
  const auto* source = reinterpret_cast<const volatile uint64_t*>(&from);
  auto* target = reinterpret_cast<uint64_t*>(&to);
  for (size_t i = 0; i < sizeof from / sizeof *target; ++i) {
    const uint64_t word = source[i];
    __builtin_memcpy(&target[i], &word, sizeof word);
  }
}

}  // namespace

void CopyLive(const Buffer& from, Buffer& to) {
  BufferHeader first;
  const uint64_t commit = __atomic_load_n(&from.header.commit, __ATOMIC_ACQUIRE);
  CopyWords(from.header, first);
  first.commit = commit;
  CopyWords(from, to);
  const uint64_t torn = first.HasOpenCallOf(to.header) ? 0 : CommitWord::kOfOpenCall;
  to.header.commit = CommitWord::Settled(commit, to.header.commit) & ~torn;
}

BufferStore::BufferStore(std::string stem, uint64_t process_id, std::string local_folder,
                         bool has_room)
    : stem_(std::move(stem)),
      process_id_(process_id),
      named_folder_(std::move(local_folder)),
      has_room_(has_room),
      takes_copies_(!named_folder_.empty() || !has_room ||
                    !IsSafeToMap(std::filesystem::path(stem_).parent_path())) {
  if (has_room_) shared_ = std::make_unique<OwnedFile>(stem_ + std::string(kBuffersSuffix));
}

BufferStore::~BufferStore() {
  for (Buffer* buffer : all_) munmap(buffer, sizeof(Buffer));
}

// Truncating a mapped file would kill the process with SIGBUS, so the file is made read-only.
void* BufferStore::MapLocally(const std::string& folder) {
  local_ = std::make_unique<OwnedFile>(LocalBuffersPath(folder, process_id_));
  try {
    local_->Restrict(S_IRUSR);
    return local_->AppendMapped(sizeof(Buffer));
  } catch (const std::system_error&) {
    RemoveLocalFile();
    throw;
  }
}

void* BufferStore::MapFirstLocally() {
  // The job may need that folder too.
  constexpr uint64_t kMinFreeBytes = uint64_t{16} << 20;
  // prof may never run on this node, and a forked child that ends by _exit leaves its file too.
  constexpr size_t kCollectedAtOnce = 4;
  CollectLocalBuffers(kCollectedAtOnce);
  if (!named_folder_.empty()) {
    std::string reason = "a full or failing file system of its kind would kill the program";
    try {
      std::filesystem::create_directories(named_folder_);
      if (IsSafeToMap(named_folder_)) return MapLocally(named_folder_);
    } catch (const std::system_error& error) {
      reason = error.code().message();
    }
    log::WarnOnceInJob(fmt::format(
        "cannot keep buffers in {}: {}. Another place is used; leave LIBPROF_BUFFER_DIR unset, or "
        "set it to a local folder that every node can write.",
        ShellWord(named_folder_), reason));
  }
  for (const std::string& folder : UsualLocalFolders()) {
    try {
      if (IsSafeToMap(folder) && FreeRoom(folder).bytes >= kMinFreeBytes) return MapLocally(folder);
    } catch (const std::system_error& error) {
      log::Debug(error.what());
    }
  }
  throw std::system_error(ENOSPC, std::generic_category(), "TMPDIR and /dev/shm");
}

void* BufferStore::Map() {
  if (!shared_ && has_room_)
    shared_ = std::make_unique<OwnedFile>(stem_ + std::string(kBuffersSuffix));
  if (!takes_copies_) {
    try {
      void* memory = shared_->AppendMapped(sizeof(Buffer));
      shared_->Restrict(S_IRUSR | S_IRGRP | S_IROTH);
      return memory;
    } catch (const std::system_error&) {
      if (!buffers_.empty()) throw;
      takes_copies_ = true;
    }
  }
  if (buffers_.empty()) return MapFirstLocally();
  if (!local_) throw std::system_error(ENOENT, std::generic_category(), "node-local buffers");
  return local_->AppendMapped(sizeof(Buffer));
}

Buffer& BufferStore::Add(Content content) {
  buffers_.reserve(buffers_.size() + 1);
  try {
    return *buffers_.emplace_back(&Adopt(Map(), content));
  } catch (const std::system_error& error) {
    log::WarnOnceInJob(std::string("cannot map a buffer (") + error.what() +
                       "), so a killed job would lose its last calls. Set LIBPROF_BUFFER_DIR to a "
                       "local folder with room.");
  }
  Buffer& buffer = AddUnmapped(content);
  if (takes_copies_ && shared_) {
    buffers_.push_back(&buffer);
    // The local file no longer has them all, so readers must take the copies.
    RemoveLocalFile();
  }
  return buffer;
}

Buffer& BufferStore::AddUnmapped(Content content) {
  void* memory =
      mmap(nullptr, sizeof(Buffer), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  return Adopt(memory, content);
}

Buffer& BufferStore::Adopt(void* memory, Content content) {
  Buffer& buffer = *all_.emplace_back(static_cast<Buffer*>(memory));
  buffer.header.format_version = kFormatVersion;
  buffer.header.process_id = process_id_;
  buffer.header.content = content;
  __atomic_store_n(&buffer.header.magic, kBufferMagic, __ATOMIC_RELEASE);
  return buffer;
}

void BufferStore::MoveTo(const std::string& stem) {
  if (shared_ && stem != stem_) shared_->Rename(stem + std::string(kBuffersSuffix));
  stem_ = stem;
}

// Some file systems send every write to a server, so only the pages that differ are written.
void BufferStore::WriteCopy(size_t index, std::unique_ptr<Buffer>& scratch) {
  constexpr size_t kPageBytes = 4096;
  if (!scratch) scratch = std::make_unique<Buffer>();
  CopyLive(*buffers_[index], *scratch);
  scratch->header.checksum = ChecksumOf(*scratch);
  std::unique_ptr<Buffer> old = std::move(copies_[index]);
  const auto page_of = [](const Buffer& buffer, size_t at) {
    return std::string_view(reinterpret_cast<const char*>(&buffer) + at, kPageBytes);
  };
  const auto differs = [&](size_t at) {
    return !old || page_of(*old, at) != page_of(*scratch, at);
  };
  for (size_t begin = 0; begin < sizeof(Buffer); begin += kPageBytes) {
    size_t end = begin;
    while (end < sizeof(Buffer) && differs(end)) end += kPageBytes;
    if (end == begin) continue;
    shared_->Overwrite(index * sizeof(Buffer) + begin,
                       {page_of(*scratch, begin).data(), end - begin});
    begin = end;
  }
  copies_[index] = std::exchange(scratch, std::move(old));
}

bool BufferStore::WriteCopies(bool with_heartbeat) {
  if (!takes_copies_ || !shared_) return false;
  copies_.resize(buffers_.size());
  std::vector<size_t> changed;
  for (size_t i = 0; i < buffers_.size(); ++i) {
    const bool is_heartbeat = buffers_[i]->header.content == Content::kHeartbeat;
    const bool is_news = !copies_[i] || HasChanged(*buffers_[i], *copies_[i]);
    if (is_news || is_heartbeat) changed.push_back(i);
    with_heartbeat = with_heartbeat || is_news;
  }
  std::unique_ptr<Buffer> scratch;
  for (size_t at = 0; with_heartbeat && at < changed.size(); ++at) WriteCopy(changed[at], scratch);
  return true;
}

void BufferStore::Unmap() noexcept {
  for (Buffer* buffer : all_) {
    void* memory =
        mmap(nullptr, sizeof(Buffer), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) continue;
    CopyLive(*buffer, *static_cast<Buffer*>(memory));
    // UCX replaces the C library's function by one that lacks the last parameter.
    syscall(SYS_mremap, memory, sizeof(Buffer), sizeof(Buffer), MREMAP_MAYMOVE | MREMAP_FIXED,
            buffer);
  }
  RemoveFiles();
}

void BufferStore::RemoveFiles() noexcept {
  if (shared_) shared_->Remove();
  shared_.reset();
  RemoveLocalFile();
  buffers_.clear();
  copies_.clear();
}

void BufferStore::RemoveLocalFile() noexcept {
  if (local_) local_->Remove();
  local_.reset();
}

}  // namespace libprof
