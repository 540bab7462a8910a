// What differs between the binary interfaces of MPI libraries. Every MPI argument is an integer or
// a pointer, so with these values one wrapper serves them all and no mpi.h is needed to build it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace libprof::mpi {

// Any MPI handle, as it arrives in a register. Where handles are 32 bits the upper half is junk
// until Abi::Clean has removed it.
using Handle = uintptr_t;

inline constexpr Handle kNarrowHandles = 0xffffffff;

// A hash of which sums can be taken, to tell sets of handles apart.
[[gnu::always_inline]] inline uint64_t Scramble(Handle handle) noexcept {
  const uint64_t product = handle * 0xc2b2ae3d27d4eb4f;
  return product ^ product >> 29;
}

// Room for any ABI's MPI_Status.
struct alignas(8) StatusStorage {
  std::byte bytes[32];  // NOLINT(modernize-avoid-c-arrays): left uninitialised on the hot path.
};

struct Status {
  int64_t source;
  int64_t tag;
  uint64_t bytes;
  bool cancelled;
};

struct Abi {
  enum class Family : uint8_t { kOpenMpi, kMpich, kStandard };

  Family family;
  std::string_view name;
  Handle handle_mask;
  size_t status_bytes;
  intptr_t status_ignore;
  intptr_t in_place;
  int any_source;
  int any_tag;
  int proc_null;
  int root;
  int undefined;
  int thread_multiple;
  int err_truncate;
  int err_in_status;
  int cartesian;
  int graph;
  // Open MPI's are addresses, known only once it is loaded.
  Handle comm_world;
  Handle comm_self;
  Handle comm_null;
  Handle request_null;
  // The standard ABI keeps a status's size private, so the library is asked.
  int (*get_elements)(const void*, Handle, int64_t*) = nullptr;
  int (*test_cancelled)(const void*, int*) = nullptr;

  Handle Clean(Handle handle) const noexcept { return handle & handle_mask; }

  Handle HandleAt(const void* array, size_t index) const noexcept {
    return handle_mask == kNarrowHandles ? Load<uint32_t>(array, index * 4)
                                         : Load<Handle>(array, index * 8);
  }

  [[gnu::always_inline]] void CopyHandles(const void* array, size_t count,
                                          Handle* to) const noexcept {
    if (handle_mask == kNarrowHandles) {
      for (size_t i = 0; i < count; ++i) to[i] = Load<uint32_t>(array, i * 4);
    } else {
      for (size_t i = 0; i < count; ++i) to[i] = Load<Handle>(array, i * 8);
    }
  }

  bool IsIgnored(const void* status) const noexcept {
    return reinterpret_cast<intptr_t>(status) == status_ignore;
  }

  bool IsInPlace(const void* buffer) const noexcept {
    return reinterpret_cast<intptr_t>(buffer) == in_place;
  }

  const void* StatusAt(const void* statuses, size_t index) const noexcept {
    return static_cast<const std::byte*>(statuses) + index * status_bytes;
  }

  Status ReadStatus(const void* status) const noexcept {
    if (family == Family::kOpenMpi) {
      return {.source = Load<int>(status, 0),
              .tag = Load<int>(status, 4),
              .bytes = Load<uint64_t>(status, 16),
              .cancelled = Load<int>(status, 12) != 0};
    }
    if (family == Family::kStandard) [[unlikely]]
      return AskForStatus(status);
    const auto high_and_cancelled = Load<uint32_t>(status, 4);
    return {.source = Load<int>(status, 8),
            .tag = Load<int>(status, 12),
            .bytes = uint64_t{high_and_cancelled >> 1} << 32 | Load<uint32_t>(status, 0),
            .cancelled = (high_and_cancelled & 1) != 0};
  }

  // Whether ReadStatus would give just these. It may also be false where that takes asking MPI.
  [[gnu::always_inline]] bool HasArrivedAs(const void* status, int source, int tag,
                                           uint64_t bytes) const noexcept {
    if (family == Family::kOpenMpi) {
      return Load<int>(status, 0) == source && Load<int>(status, 4) == tag &&
             Load<uint64_t>(status, 16) == bytes && Load<int>(status, 12) == 0;
    }
    return family == Family::kMpich && Load<int>(status, 8) == source &&
           Load<int>(status, 12) == tag && Load<uint32_t>(status, 0) == bytes &&
           Load<uint32_t>(status, 4) == 0;
  }

  // Set by the calls that complete several requests.
  int ErrorIn(const void* status) const noexcept {
    return Load<int>(status, family == Family::kMpich ? 16 : 8);
  }

 private:
  [[gnu::noinline]] Status AskForStatus(const void* status) const noexcept {
    constexpr Handle kByte = 0x247;
    int64_t bytes = 0;
    int cancelled = 0;
    get_elements(status, kByte, &bytes);
    test_cancelled(status, &cancelled);
    return {Load<int>(status, 0), Load<int>(status, 4), static_cast<uint64_t>(bytes),
            cancelled != 0};
  }

  template <typename T>
  static T Load(const void* base, size_t offset) noexcept {
    // Volatile, so that fields which MPI has just stored one by one are loaded one by one.
    return *reinterpret_cast<const volatile T*>(static_cast<const std::byte*>(base) + offset);
  }
};

inline constexpr Abi kOpenMpiAbi{.family = Abi::Family::kOpenMpi,
                                 .name = "openmpi",
                                 .handle_mask = ~Handle{0},
                                 .status_bytes = 24,
                                 .status_ignore = 0,
                                 .in_place = 1,
                                 .any_source = -1,
                                 .any_tag = -1,
                                 .proc_null = -2,
                                 .root = -4,
                                 .undefined = -32766,
                                 .thread_multiple = 3,
                                 .err_truncate = 15,
                                 .err_in_status = 18,
                                 .cartesian = 1,
                                 .graph = 2,
                                 .comm_world = 0,
                                 .comm_self = 0,
                                 .comm_null = 0,
                                 .request_null = 0};

inline constexpr Abi kMpichAbi{.family = Abi::Family::kMpich,
                               .name = "mpich",
                               .handle_mask = kNarrowHandles,
                               .status_bytes = 20,
                               .status_ignore = 1,
                               .in_place = -1,
                               .any_source = -2,
                               .any_tag = -1,
                               .proc_null = -1,
                               .root = -3,
                               .undefined = -32766,
                               .thread_multiple = 3,
                               .err_truncate = 14,
                               .err_in_status = 17,
                               .cartesian = 2,
                               .graph = 1,
                               .comm_world = 0x44000000,
                               .comm_self = 0x44000001,
                               .comm_null = 0x04000000,
                               .request_null = 0x2c000000};

// Of MPI 5.
inline constexpr Abi kStandardAbi{.family = Abi::Family::kStandard,
                                  .name = "standard",
                                  .handle_mask = ~Handle{0},
                                  .status_bytes = 32,
                                  .status_ignore = 0,
                                  .in_place = 1,
                                  .any_source = -1,
                                  .any_tag = -2,
                                  .proc_null = -3,
                                  .root = -4,
                                  .undefined = -32766,
                                  .thread_multiple = 4096,
                                  .err_truncate = 15,
                                  .err_in_status = 19,
                                  .cartesian = 211,
                                  .graph = 212,
                                  .comm_world = 0x101,
                                  .comm_self = 0x102,
                                  .comm_null = 0x100,
                                  .request_null = 0x180};

}  // namespace libprof::mpi
