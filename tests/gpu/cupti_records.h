// Lays a Record out as the newest structure of the CUPTI whose headers this is built against.
#pragma once

#include <unistd.h>

#include <cstring>

#include "tests/gpu/double.h"

namespace gpu_double {

#if CUPTI_API_VERSION >= 130100
using KernelRecord = CUpti_ActivityKernel11;
#elif CUPTI_API_VERSION >= 130000
using KernelRecord = CUpti_ActivityKernel10;
#else
using KernelRecord = CUpti_ActivityKernel9;
#endif
#if CUPTI_API_VERSION >= 130000
using PoolRecord = CUpti_ActivityMemoryPool3;
#else
using PoolRecord = CUpti_ActivityMemoryPool2;
#endif

inline constexpr size_t kMaxRecordBytes = 256;

// Returns its size. Fields that are not set hold junk.
template <typename Layout, typename Fill>
size_t Put(uint8_t* out, const Record& record, Fill fill) {
  static_assert(sizeof(Layout) <= kMaxRecordBytes);
  std::memset(out, 0x5a, sizeof(Layout));
  auto& own = *reinterpret_cast<Layout*>(out);
  own.kind = record.kind;
  if constexpr (requires { own.start; }) {
    own.start = record.begin;
    own.end = record.end;
  } else {
    own.timestamp = record.begin;
  }
  own.correlationId = record.correlation;
  if constexpr (requires { own.deviceId; }) own.deviceId = record.device;
  if constexpr (requires { own.streamId; }) own.streamId = record.stream;
  if constexpr (requires { own.graphId; }) own.graphId = record.graph;
  if constexpr (requires { own.bytes; }) own.bytes = record.bytes;
  if constexpr (requires { own.address; }) own.address = record.address;
  if constexpr (requires { own.copyKind; }) {
    own.copyKind = static_cast<uint8_t>(record.variant);
    own.srcKind = static_cast<uint8_t>(record.from);
    own.dstKind = static_cast<uint8_t>(record.to);
  }
  fill(own);
  return sizeof(Layout);
}

inline size_t PutKernel(uint8_t* out, const Record& record) {
  return Put<KernelRecord>(out, record, [&](auto& own) {
    own.name = record.name;
    own.graphNodeId = uint64_t{record.graph} << 32 | record.node;
    own.gridX = record.grid[0];
    own.gridY = record.grid[1];
    own.gridZ = record.grid[2];
    own.blockX = record.block[0];
    own.blockY = record.block[1];
    own.blockZ = record.block[2];
    own.registersPerThread = record.registers;
    own.staticSharedMemory = record.static_shared;
    own.dynamicSharedMemory = record.dynamic_shared;
  });
}

inline size_t Put(uint8_t* out, const Record& record) {
  if (!record.captured.empty()) {
    // Another release's record starts alike, but the walk goes by this one's size.
    const size_t bytes = Put(out, Record{record.kind});
    record.captured.copy(reinterpret_cast<char*>(out), bytes);
    return bytes;
  }
  const auto set = [&](auto like) { return static_cast<decltype(like)>(record.variant); };
  switch (record.kind) {
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
      return PutKernel(out, record);
    case CUPTI_ACTIVITY_KIND_RUNTIME:
    case CUPTI_ACTIVITY_KIND_DRIVER:
      return Put<CUpti_ActivityAPI>(out, record, [&](auto& own) {
        own.cbid = record.variant;
        own.threadId = record.thread;
        own.returnValue = record.result;
      });
    case CUPTI_ACTIVITY_KIND_MEMCPY:
      return Put<CUpti_ActivityMemcpy6>(out, record,
                                        [](auto& own) { own.runtimeCorrelationId = 0; });
    case CUPTI_ACTIVITY_KIND_MEMCPY2:
      return Put<CUpti_ActivityMemcpyPtoP4>(out, record, [&](auto& own) {
        own.srcDeviceId = record.device;
        own.dstDeviceId = record.other_device;
      });
    case CUPTI_ACTIVITY_KIND_MEMSET:
      return Put<CUpti_ActivityMemset4>(
          out, record, [&](auto& own) { own.memoryKind = static_cast<uint16_t>(record.to); });
    case CUPTI_ACTIVITY_KIND_GRAPH_TRACE:
      return Put<CUpti_ActivityGraphTrace2>(out, record, [](auto& /*own*/) {});
    case CUPTI_ACTIVITY_KIND_SYNCHRONIZATION:
      return Put<CUpti_ActivitySynchronization2>(out, record,
                                                 [&](auto& own) { own.type = set(own.type); });
    case CUPTI_ACTIVITY_KIND_MEMORY2:
      return Put<CUpti_ActivityMemory4>(out, record, [&](auto& own) {
        own.memoryOperationType = set(own.memoryOperationType);
        own.memoryKind = record.to;
      });
    case CUPTI_ACTIVITY_KIND_MEMORY_POOL:
      return Put<PoolRecord>(out, record, [&](auto& own) {
        own.memoryPoolOperationType = set(own.memoryPoolOperationType);
        own.size = record.bytes;
      });
    case CUPTI_ACTIVITY_KIND_OVERHEAD:
      return Put<CUpti_ActivityOverhead3>(out, record, [&](auto& own) {
        own.overheadKind = set(own.overheadKind);
        own.objectKind = CUPTI_ACTIVITY_OBJECT_THREAD;
        own.objectId.pt.threadId = record.thread;
      });
    default:
      Crash("no layout for this kind");
  }
}

}  // namespace gpu_double
