#pragma once

#include <filesystem>
#include <map>
#include <optional>

#include "merge/symbols/source.h"
#include "proto/messages.h"

namespace libprof {

// The names that a just-in-time compiler, such as Julia's, wrote for perf: perf-<pid>.map, or
// jit-<pid>.dump, which has lines too.
class JitMap {
 public:
  // Looks in `run_folder` and, on the process's own host, where compilers put them.
  JitMap(const ProcessInfo& process, const std::filesystem::path& run_folder);

  // Empty if it is not known, or if different code lay there at different times.
  Source At(uint64_t address) const;

 private:
  struct Function {
    uint64_t begin = 0;
    std::string name;
    // By the address that each is from.
    std::map<uint64_t, std::pair<std::string, uint32_t>> lines;
  };

  void Add(uint64_t size, Function function);
  void ReadMap(const std::filesystem::path& path);
  void ReadDump(const std::filesystem::path& path);

  std::map<uint64_t, Function> functions_;  // By end.
};

// In nanoseconds of the time of day. Nothing for what is not a regular file.
std::optional<int64_t> ModifiedAt(const std::filesystem::path& path);

}  // namespace libprof
