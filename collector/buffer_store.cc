#include "collector/buffer_store.h"

#include <fmt/format.h>
#include <sys/mman.h>

#include <utility>

#include "collector/host.h"
#include "collector/log.h"
#include "proto/buffer_snapshot.h"
#include "proto/format.h"
#include "proto/text.h"

namespace libprof {

[[gnu::no_sanitize_thread]] void CopyLive(const Buffer& from, Buffer& to) {
  const uint64_t commit = __atomic_load_n(&from.header.commit, __ATOMIC_ACQUIRE);
  const auto* source = reinterpret_cast<const volatile uint64_t*>(&from);
  auto* target = reinterpret_cast<uint64_t*>(&to);
  for (size_t i = 0; i < sizeof(Buffer) / sizeof *target; ++i) {
    const uint64_t word = source[i];
    __builtin_memcpy(&target[i], &word, sizeof word);
  }
  to.header.commit = CommitWord::Settled(commit, to.header.commit);
}

BufferStore::BufferStore(std::string stem, uint64_t process_id, const std::string& local_folder)
    : stem_(std::move(stem)),
      process_id_(process_id),
      local_folder_(local_folder),
      takes_copies_(!local_folder.empty()),
      shared_(std::make_unique<OwnedFile>(stem_ + std::string(kBuffersSuffix))) {}

BufferStore::~BufferStore() {
  for (Buffer* buffer : all_) munmap(buffer, sizeof(Buffer));
}

void* BufferStore::MapLocally(const std::string& folder) {
  if (!local_) {
    std::filesystem::create_directories(folder);
    local_ = std::make_unique<OwnedFile>(
        fmt::format("{}/libprof-{:016x}{}", folder, process_id_, kBuffersSuffix));
  }
  try {
    return local_->AppendMapped(sizeof(Buffer));
  } catch (const std::system_error&) {
    if (local_->size() == 0) RemoveLocalFile();
    throw;
  }
}

void* BufferStore::Map() {
  if (!shared_) shared_ = std::make_unique<OwnedFile>(stem_ + std::string(kBuffersSuffix));
  if (takes_copies_) {
    try {
      return MapLocally(local_folder_);
    } catch (const std::system_error& error) {
      if (!buffers_.empty()) throw;
      takes_copies_ = false;
      log::WarnOnceInJob(
          fmt::format("cannot keep buffers in {}: {}. They stay in the run's folder; "
                      "set LIBPROF_BUFFER_DIR to a folder that every node can write.",
                      ShellWord(local_folder_), error.code().message()));
    }
  }
  try {
    return shared_->AppendMapped(sizeof(Buffer));
  } catch (const MappingError& error) {
    if (!buffers_.empty()) throw;
    takes_copies_ = true;
    for (const std::string& folder : {Environment("TMPDIR"), std::string("/dev/shm")}) {
      if (!folder.starts_with('/')) continue;
      try {
        void* memory = MapLocally(local_folder_ = folder);
        log::WarnOnceInJob(fmt::format(
            "cannot map files in the log directory ({}), so the buffers are in {}. Other hosts see "
            "copies, which lack a killed job's last moments. LIBPROF_BUFFER_DIR chooses the "
            "folder.",
            error.code().message(), ShellWord(folder)));
        return memory;
      } catch (const std::system_error& local_error) {
        log::Debug(local_error.what());
      }
    }
    throw;
  }
}

Buffer& BufferStore::Add(Content content) {
  buffers_.reserve(buffers_.size() + 1);
  try {
    return *buffers_.emplace_back(&Adopt(Map(), content));
  } catch (const std::system_error& error) {
    log::WarnOnceInJob(
        std::string("cannot map a buffer (") + error.what() +
        "), so a killed job would lose its last calls. Set LIBPROF_DIR or "
        "LIBPROF_BUFFER_DIR to a file system that has room and allows shared mappings.");
  }
  Buffer& buffer = AddUnmapped(content);
  if (takes_copies_ && shared_) {
    buffers_.push_back(&buffer);
    // The local file no longer has them all, so readers must take the copies.
    RemoveLocalFile();
    local_folder_.clear();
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

void BufferStore::WriteCopies() {
  if (!takes_copies_ || !shared_) return;
  checksums_.resize(buffers_.size());
  const auto copy = std::make_unique<Buffer>();
  for (size_t i = 0; i < buffers_.size(); ++i) {
    CopyLive(*buffers_[i], *copy);
    const uint64_t checksum = copy->header.checksum = ChecksumOf(*copy);
    if (std::exchange(checksums_[i], 0) != checksum) {
      shared_->Overwrite(i * sizeof(Buffer), {reinterpret_cast<char*>(copy.get()), sizeof(Buffer)});
    }
    checksums_[i] = checksum;
  }
}

void BufferStore::RemoveFiles() noexcept {
  if (shared_) shared_->Remove();
  shared_.reset();
  RemoveLocalFile();
  buffers_.clear();
  checksums_.clear();
}

void BufferStore::RemoveLocalFile() noexcept {
  if (local_) local_->Remove();
  local_.reset();
}

}  // namespace libprof
