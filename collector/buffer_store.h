#pragma once

#include <memory>
#include <string>
#include <vector>

#include "collector/owned_file.h"
#include "proto/buffer_layout.h"

namespace libprof {

// Copies a buffer while its thread goes on writing. The caller must keep the thread from emptying
// the buffer meanwhile. The bytes that the commit word covers do not change. The rest of the header
// may be torn, which readers allow for.
void CopyLive(const Buffer& from, Buffer& to);

// The memory of a process's buffers. It is mapped from <stem>.buffers where that is safe.
// Elsewhere, or if that is asked for, it is mapped from a node-local file, and <stem>.buffers takes
// copies.
//
// Threads: one at a time. The buffers' own threads may write to them meanwhile, but not empty them.
class BufferStore {
 public:
  // Creates <stem>.buffers if the run's disk `has_room`, or throws std::system_error.
  // `local_folder` may be empty.
  BufferStore(std::string stem, uint64_t process_id, std::string local_folder, bool has_room);
  BufferStore(const BufferStore&) = delete;
  BufferStore& operator=(const BufferStore&) = delete;
  ~BufferStore();

  // A new buffer, which lasts as long as this. Where none can be mapped it is plain memory, which
  // a kill loses. Throws std::bad_alloc.
  Buffer& Add(Content content);
  // The same, in plain memory.
  Buffer& AddUnmapped(Content content);

  void MoveTo(const std::string& stem);

  bool takes_copies() const { return takes_copies_; }
  // Empty if there is no such file.
  std::string_view LocalPath() const { return local_ ? local_->path().c_str() : ""; }
  int descriptor() const { return shared_ ? shared_->descriptor() : -1; }

  const std::vector<Buffer*>& buffers() const { return buffers_; }

  uint64_t bytes_in_run() const { return shared_ ? shared_->size() : 0; }

  // Brings the copies up to date, and returns whether there are any. Unless `with_heartbeat`, a new
  // heartbeat alone is not worth a write. Throws std::system_error.
  bool WriteCopies(bool with_heartbeat);

  // Called when the run has been deleted, to free the files' disk space. The buffers become plain
  // memory, and what a thread writes during the change may be lost.
  void Unmap() noexcept;

  // The buffers stay usable, and are in no file. A later one starts the files again.
  void RemoveFiles() noexcept;
  // For an end at which the copies are final.
  void RemoveLocalFile() noexcept;

 private:
  void* Map();
  void* MapFirstLocally();
  void* MapLocally(const std::string& folder);
  void WriteCopy(size_t index, std::unique_ptr<Buffer>& scratch);
  Buffer& Adopt(void* memory, Content content);

  std::string stem_;
  const uint64_t process_id_;
  const std::string named_folder_;
  const bool has_room_;
  bool takes_copies_;
  std::unique_ptr<OwnedFile> shared_;
  std::unique_ptr<OwnedFile> local_;
  std::vector<Buffer*> buffers_;                 // Those in the files.
  std::vector<std::unique_ptr<Buffer>> copies_;  // As they were written. Null if that failed.
  std::vector<Buffer*> all_;
};

}  // namespace libprof
