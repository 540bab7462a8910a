#include "merge/api/cache.h"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "merge/base/error.h"
#include "merge/base/file.h"
#include "proto/format.h"
#include "proto/hash.h"

namespace libprof {
namespace {

namespace fs = std::filesystem;

uint64_t StampOf(const fs::path& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return 0;
  return HashWords({HashBytes(path.filename().string()), static_cast<uint64_t>(status.st_size),
                    static_cast<uint64_t>(status.st_mtim.tv_sec),
                    static_cast<uint64_t>(status.st_mtim.tv_nsec),
                    static_cast<uint64_t>(status.st_ctim.tv_sec),
                    static_cast<uint64_t>(status.st_ctim.tv_nsec)});
}

// Buffers are written through a mapping, which need not change their times.
uint64_t HashOfContents(const fs::path& path) {
  constexpr size_t kBlockBytes = size_t{1} << 20;
  const File file = File::OpenToRead(path);
  uint64_t hash = 0;
  std::string block;
  for (uint64_t at = 0, size = file.Size(); at < size; at += kBlockBytes) {
    file.Read(at, std::min(kBlockBytes, size - at), block);
    hash = HashWords({hash, HashBytes(block)});
  }
  return hash;
}

uint64_t KeyOf(const fs::path& folder) {
  uint64_t key = 0;  // A sum, since the files come in any order.
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with(kRankPrefix)) continue;
    key += HashWords({StampOf(entry), name.ends_with(kBuffersSuffix) ? HashOfContents(entry) : 0});
  }
  return HashWords({key, HashBytes(fs::canonical(folder).string())});
}

}  // namespace

Cache::Cache(const std::vector<fs::path>& folders) {
  try {
    key_ = HashWords({HashBytes(LIBPROF_VERSION), StampOf("/proc/self/exe")});
    for (const fs::path& folder : folders) key_ = HashWords({key_, KeyOf(folder)});
    folder_ = folders.front();
  } catch (const std::runtime_error&) {
    folder_.clear();
  }
}

fs::path Cache::PathOf(std::string_view name) const {
  return folder_ / fmt::format(".cache-{}-{}", geteuid(), name);
}

std::string Cache::HeaderOf(std::string_view variant, std::string_view bytes) const {
  return fmt::format("libprof cache 1 {:016x} {:016x}\n", HashWords({key_, HashBytes(variant)}),
                     HashBytes(bytes));
}

std::optional<std::string> Cache::Load(std::string_view name, std::string_view variant) const {
  if (!is_on()) return std::nullopt;
  try {
    // What it holds is not checked as a trace is, so another user must not be able to supply it.
    const File file = File::OpenToRead(PathOf(name));
    const size_t header_bytes = HeaderOf("", "").size();
    if (!file.IsOurs() || file.Size() < header_bytes) return std::nullopt;
    std::string header;
    std::string bytes;
    file.Read(0, header_bytes, header);
    file.Read(header_bytes, file.Size() - header_bytes, bytes);
    return header == HeaderOf(variant, bytes) ? std::optional(std::move(bytes)) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

void Cache::Store(std::string_view name, std::string_view variant, std::string_view bytes) const {
  if (!is_on()) return;
  try {
    File file = File::CreateTemporary(folder_);
    file.ForbidOthersToWrite();
    const std::string header = HeaderOf(variant, bytes);
    file.Write(0, header);
    file.Write(header.size(), bytes);
    file.Publish(PathOf(name));
  } catch (const Error&) {
    return;
  }
}

}  // namespace libprof
