#pragma once

#include <array>
#include <atomic>
#include <cstdint>

namespace libprof::mpi {

// Any argument that is only passed on.
using Word = uintptr_t;

// Which of a function's two names a call was meant for.
enum Route : uint8_t { kMpiRoute, kPmpiRoute };

// Where one wrapper forwards to.
class Next {
 public:
  constexpr Next(const char* mpi_name, const char* pmpi_name) : names_{mpi_name, pmpi_name} {}

  template <typename... Arguments>
  [[gnu::always_inline]] int Call(Route route, Arguments... arguments) {
    void* target = targets_[route].load(std::memory_order_relaxed);
    if (target == nullptr) [[unlikely]]
      target = Resolve(route);
    return reinterpret_cast<int (*)(Arguments...)>(target)(arguments...);
  }

 private:
  [[gnu::cold]] void* Resolve(Route route) noexcept;

  const std::array<const char*, 2> names_;
  std::array<std::atomic<void*>, 2> targets_{};
};

// What a call goes to when no loaded library has its function. It warns, and fails.
int FailCall() noexcept;

}  // namespace libprof::mpi
