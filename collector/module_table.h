#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "collector/module_list.h"
#include "proto/format.h"

namespace libprof {

// How many modules the loader has ever removed.
uint64_t Unloads() noexcept;

// Numbers the modules that some addresses lie in. It must be cleared once one has been unloaded.
class ModuleTable {
 public:
  // The longest path that is kept whole.
  static constexpr size_t kMaxPathBytes = kMaxNameBytes;

  // As Site in trace.proto has them.
  struct Address {
    uint32_t module = 0;
    uint64_t address = 0;
  };

  // With a list, the ids are that list's.
  explicit ModuleTable(ModuleList* list = nullptr) : list_(list) {}

  void Clear() noexcept { modules_.clear(); }

  // If the module is new, appends its definition to `definitions`.
  Address Intern(uintptr_t address, std::string& definitions);

  // Appends pairs for the first of `addresses` to `pairs`: as many as leave `definitions` no longer
  // than `max_bytes`.
  void InternAll(std::span<const uintptr_t> addresses, size_t max_bytes, std::string& definitions,
                 std::vector<uint64_t>& pairs);

 private:
  struct Module {
    uintptr_t begin = 0;
    uintptr_t end = 0;
    uintptr_t load_bias = 0;
    uint32_t id = 0;
  };

  ModuleList* list_;
  std::vector<Module> modules_;
};

}  // namespace libprof
