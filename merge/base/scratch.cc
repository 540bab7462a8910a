#include "merge/base/scratch.h"

namespace libprof {

Scratch::Extent Scratch::Append(std::string_view bytes) {
  static std::atomic<uint32_t> threads = 0;
  thread_local const uint32_t thread = threads++;
  const auto index = static_cast<uint32_t>(thread % parts_.size());
  Part& part = parts_.at(index);
  File* file = nullptr;
  {
    const std::scoped_lock lock(part.mutex);
    if (!part.file)
      part.file = folder_.empty() ? File::CreateScratch() : File::CreateScratch(folder_);
    file = part.file.get();
  }
  const uint64_t offset = part.size.fetch_add(bytes.size());
  file->Write(offset, bytes);
  return {offset, static_cast<uint32_t>(bytes.size()), index};
}

void Scratch::Read(const Extent& extent, void* out) const {
  parts_.at(extent.file)
      .file->Read(extent.offset, std::span(static_cast<char*>(out), extent.bytes));
}

}  // namespace libprof
