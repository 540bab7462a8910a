#include "merge/symbols/jit_map.h"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <fstream>
#include <sstream>
#include <utility>

#include "proto/format.h"

namespace libprof {
namespace {

namespace fs = std::filesystem;

// Reads a record of a dump. Past its end all is 0 or empty.
class Fields {
 public:
  explicit Fields(std::string_view bytes) : bytes_(bytes) {}

  template <typename Number>
  Number Take() {
    Number number = 0;
    if (bytes_.size() >= sizeof number) std::memcpy(&number, bytes_.data(), sizeof number);
    Skip(sizeof number);
    return number;
  }
  std::string Text() {
    const std::string_view text = bytes_.substr(0, bytes_.find('\0'));
    Skip(text.size() + 1);
    return std::string(text.substr(0, kMaxNameBytes));
  }
  void Skip(size_t bytes) { bytes_.remove_prefix(std::min(bytes, bytes_.size())); }
  bool empty() const { return bytes_.empty(); }

 private:
  std::string_view bytes_;
};

bool RanHere(const ProcessInfo& process) {
  std::array<char, 256> host{};
  return gethostname(host.data(), host.size() - 1) == 0 && process.host == host.data();
}

// LLVM makes a folder for each process.
std::vector<fs::path> DumpFolders() {
  std::vector<fs::path> folders;
  for (const char* variable : {"JITDUMPDIR", "HOME"}) {
    const char* top = std::getenv(variable);
    if (top == nullptr) continue;
    std::error_code ignored;
    for (const auto& entry : fs::directory_iterator(fs::path(top) / ".debug" / "jit", ignored)) {
      folders.push_back(entry.path());
    }
  }
  return folders;
}

}  // namespace

std::optional<int64_t> ModifiedAt(const fs::path& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  return status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec;
}

JitMap::JitMap(const ProcessInfo& process, const fs::path& run_folder) {
  std::vector<fs::path> folders{run_folder};
  if (RanHere(process)) {
    folders.emplace_back("/tmp");
    std::ranges::move(DumpFolders(), std::back_inserter(folders));
  }
  // An earlier process may have had the same id. Files' times are coarse, hence the second more.
  const auto created_ns =
      static_cast<int64_t>(process.start_unix_ns - process.age_ns - 1'000'000'000);
  for (const fs::path& folder : folders) {
    const fs::path dump = folder / fmt::format("jit-{}.dump", process.pid);
    const fs::path map = folder / fmt::format("perf-{}.map", process.pid);
    if (ModifiedAt(dump) >= created_ns) {
      ReadDump(dump);
    } else if (ModifiedAt(map) >= created_ns) {
      ReadMap(map);
    }
    if (!functions_.empty()) return;
  }
}

void JitMap::Add(uint64_t size, Function function) {
  uint64_t end = function.begin + size;
  if (end <= function.begin) return;
  for (auto other = functions_.upper_bound(function.begin);
       other != functions_.end() && other->second.begin < end; other = functions_.erase(other)) {
    if (other->second.name != function.name) function = {function.begin};
    function.begin = std::min(function.begin, other->second.begin);
    end = std::max(end, other->first);
  }
  functions_[end] = std::move(function);
}

void JitMap::ReadMap(const fs::path& path) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    std::istringstream words(line);
    Function function;
    uint64_t size = 0;
    if (words >> std::hex >> function.begin >> size >> std::ws && std::getline(words, line)) {
      function.name = line.substr(0, kMaxNameBytes);
      Add(size, std::move(function));
    }
  }
}

// As tools/perf/Documentation/jitdump-specification.txt in Linux has it.
void JitMap::ReadDump(const fs::path& path) {
  constexpr uint32_t kMagic = 0x4a695444;
  constexpr uint32_t kCodeLoad = 0;
  constexpr uint32_t kDebugInfo = 2;
  constexpr uint32_t kMaxRecordBytes = 64 << 20;
  // LLVM allows for the header of the ELF file that perf makes of each function.
  constexpr uint64_t kLineShift = 0x40;

  std::ifstream file(path, std::ios::binary);
  std::array<uint32_t, 4> head{};
  const auto read = [&](void* out, size_t bytes) {
    return !file.read(static_cast<char*>(out), static_cast<std::streamsize>(bytes)).fail();
  };
  if (!read(head.data(), sizeof head) || head[0] != kMagic) return;
  file.seekg(head[2]);
  Function next;  // Its lines come before it.
  for (std::string record;
       read(head.data(), sizeof head) && head[1] >= sizeof head && head[1] <= kMaxRecordBytes;) {
    record.resize(head[1] - sizeof head);
    if (!read(record.data(), record.size())) return;
    Fields fields(record);
    if (head[0] == kDebugInfo) {
      next = {fields.Take<uint64_t>()};
      for (auto count = fields.Take<uint64_t>(); count != 0 && !fields.empty(); --count) {
        const uint64_t address = fields.Take<uint64_t>() - kLineShift;
        const auto line = fields.Take<uint32_t>();
        fields.Skip(sizeof(uint32_t));
        next.lines[address] = {fields.Text(), line};
      }
    } else if (head[0] == kCodeLoad) {
      fields.Skip(2 * sizeof(uint64_t));
      const auto begin = fields.Take<uint64_t>();
      const auto size = fields.Take<uint64_t>();
      fields.Skip(sizeof(uint64_t));
      // Lines that do not start with the function were not shifted so.
      if (next.begin != begin || next.lines.empty() || next.lines.begin()->first < begin) {
        next = {begin};
      }
      next.name = fields.Text();
      Add(size, std::exchange(next, {}));
    }
  }
}

Source JitMap::At(uint64_t address) const {
  const auto found = functions_.upper_bound(address);
  if (found == functions_.end() || found->second.begin > address) return {};
  const Function& function = found->second;
  Source source{.function = function.name};
  if (const auto after = function.lines.upper_bound(address); after != function.lines.begin()) {
    std::tie(source.file, source.line) = std::prev(after)->second;
  }
  return source;
}

}  // namespace libprof
