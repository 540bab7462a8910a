// Our descriptions of CUPTI, the driver and NVTX, against NVIDIA's headers.

#include <cupti.h>
#include <gtest/gtest.h>
#include <nvtx3/nvToolsExt.h>
#include <nvtx3/nvToolsExtPayload.h>

#include "preload/cuda/cupti_abi.h"
#include "preload/cuda/driver_abi.h"
#include "preload/nvtx/abi.h"
#include "proto/cupti_search.h"

#define EXPECT_VALUE(ours, theirs) \
  EXPECT_EQ(static_cast<uint32_t>(ours), static_cast<uint32_t>(theirs))
#define FIELD(ours, theirs) EXPECT_EQ(offsetof(Ours, ours), offsetof(Theirs, theirs))
#define LAYOUT(name, ours, theirs, ...)      \
  TEST(GpuAbi, name) {                       \
    using Ours = ours;                       \
    using Theirs = theirs;                   \
    EXPECT_LE(sizeof(Ours), sizeof(Theirs)); \
    __VA_ARGS__;                             \
  }
#define ON_STREAM          \
  FIELD(start, start);     \
  FIELD(end, end);         \
  FIELD(stream, streamId); \
  FIELD(correlation, correlationId)
#define WORK               \
  ON_STREAM;               \
  FIELD(device, deviceId); \
  FIELD(graph, graphId)
#define COPY                   \
  WORK;                        \
  FIELD(direction, copyKind);  \
  FIELD(from_memory, srcKind); \
  FIELD(to_memory, dstKind);   \
  FIELD(bytes, bytes)

namespace libprof {
namespace {

namespace cupti = cuda::abi;
namespace ranges = nvtx::abi;

// NOLINTBEGIN(bugprone-macro-parentheses)
LAYOUT(Api, cupti::Api, CUpti_ActivityAPI, FIELD(callback, cbid); FIELD(start, start);
       FIELD(end, end); FIELD(thread, threadId); FIELD(correlation, correlationId);
       FIELD(result, returnValue))
LAYOUT(Kernel, cupti::Kernel, CUpti_ActivityKernel9, WORK; FIELD(registers, registersPerThread);
       FIELD(grid, gridX); FIELD(block, blockX); FIELD(static_shared, staticSharedMemory);
       FIELD(dynamic_shared, dynamicSharedMemory); FIELD(name, name))
LAYOUT(Copy, cupti::Copy, CUpti_ActivityMemcpy5, COPY;
       FIELD(runtime_correlation, runtimeCorrelationId))
LAYOUT(PeerCopy, cupti::PeerCopy, CUpti_ActivityMemcpyPtoP4, COPY; FIELD(from_device, srcDeviceId);
       FIELD(to_device, dstDeviceId))
LAYOUT(Set, cupti::Set, CUpti_ActivityMemset4, WORK; FIELD(bytes, bytes); FIELD(memory, memoryKind))
LAYOUT(Graph, cupti::Graph, CUpti_ActivityGraphTrace, WORK)
LAYOUT(Synchronisation, cupti::Synchronisation, CUpti_ActivitySynchronization, ON_STREAM;
       FIELD(type, type))
LAYOUT(Memory, cupti::Memory, CUpti_ActivityMemory3, FIELD(operation, memoryOperationType);
       FIELD(memory, memoryKind); FIELD(correlation, correlationId); FIELD(address, address);
       FIELD(bytes, bytes); FIELD(time, timestamp); FIELD(device, deviceId))
LAYOUT(MemoryPool, cupti::MemoryPool, CUpti_ActivityMemoryPool2,
       FIELD(operation, memoryPoolOperationType);
       FIELD(correlation, correlationId); FIELD(device, deviceId); FIELD(address, address);
       FIELD(bytes, size); FIELD(time, timestamp))
LAYOUT(Overhead, cupti::Overhead, CUpti_ActivityOverhead, FIELD(type, overheadKind);
       FIELD(object_kind, objectKind); FIELD(thread, objectId.pt.threadId); FIELD(start, start);
       FIELD(end, end))

LAYOUT(Attributes, ranges::Attributes, nvtxEventAttributes_t, FIELD(payload_type, payloadType);
       FIELD(payload, payload); FIELD(message_type, messageType); FIELD(message, message))
LAYOUT(ModuleInfo, ranges::ModuleInfo, nvtxExtModuleInfo_t, FIELD(module, moduleId);
       FIELD(layout, compatId); FIELD(count, segmentsCount); FIELD(segments, segments))
LAYOUT(Schema, ranges::Schema, nvtxPayloadSchemaAttr_t, FIELD(fields, fieldMask);
       FIELD(entries, entries); FIELD(count, numEntries); FIELD(id, schemaId))
LAYOUT(SchemaEntry, ranges::SchemaEntry, nvtxPayloadSchemaEntry_t, FIELD(name, name);
       FIELD(offset, offset); EXPECT_EQ(sizeof(Ours), sizeof(Theirs)))
// NOLINTEND(bugprone-macro-parentheses)

TEST(GpuAbi, CuptisConstants) {
  EXPECT_EQ(CudaOfCupti(CUPTI_API_VERSION), CUDA_VERSION / 1000);
  EXPECT_VALUE(cupti::kMaxLimitReached, CUPTI_ERROR_MAX_LIMIT_REACHED);
  EXPECT_VALUE(cupti::kMultipleSubscribers, CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED);
  EXPECT_VALUE(cupti::kFlushForced, CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
  EXPECT_VALUE(cupti::kApiEnter, CUPTI_API_ENTER);
  EXPECT_EQ(offsetof(CUpti_CallbackData, callbackSite), 0);
  EXPECT_VALUE(cupti::kContextEnders[0].id, CUPTI_RUNTIME_TRACE_CBID_cudaDeviceReset_v3020);
  EXPECT_VALUE(cupti::kContextEnders[1].id, CUPTI_DRIVER_TRACE_CBID_cuCtxDestroy_v2);
  EXPECT_VALUE(cupti::kContextEnders[2].id, CUPTI_DRIVER_TRACE_CBID_cuDevicePrimaryCtxRelease_v2);
  EXPECT_VALUE(cupti::kContextEnders[3].id, CUPTI_DRIVER_TRACE_CBID_cuDevicePrimaryCtxReset_v2);
}

TEST(GpuAbi, NvtxsConstants) {
  EXPECT_VALUE(ranges::Core::kNameOsThreadW, NVTX_CBID_CORE_NameOsThreadW);
  EXPECT_VALUE(ranges::InDomain::kCreateW, NVTX_CBID_CORE2_DomainCreateW);
  EXPECT_VALUE(ranges::WithPayload::kDomainIsEnabled, NVTX3EXT_CBID_nvtxDomainIsEnabled);
  EXPECT_VALUE(ranges::kSchemaHasId, NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_SCHEMA_ID);
  EXPECT_EQ(ranges::kFirstDynamicSchema, NVTX_PAYLOAD_SCHEMA_ID_DYNAMIC_START);
  EXPECT_GE(ranges::kNewestPayloadLayout, NVTX_EXT_PAYLOAD_COMPATID);
}

}  // namespace
}  // namespace libprof
