// Our descriptions of CUPTI, the driver, NVML and NVTX, against NVIDIA's headers.

#include <cupti.h>
#include <gtest/gtest.h>
#include <nvml.h>
#include <nvtx3/nvToolsExt.h>
#include <nvtx3/nvToolsExtPayload.h>

#include "preload/cuda/cupti_abi.h"
#include "preload/cuda/driver_abi.h"
#include "preload/cuda/nvml_abi.h"
#include "preload/nvtx/abi.h"
#include "proto/cupti_search.h"
#include "proto/usage.h"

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
       FIELD(dynamic_shared, dynamicSharedMemory); FIELD(name, name);
       FIELD(graph_node, graphNodeId))
LAYOUT(Copy, cupti::Copy, CUpti_ActivityMemcpy5, COPY;
       FIELD(runtime_correlation, runtimeCorrelationId))
LAYOUT(PeerCopy, cupti::PeerCopy, CUpti_ActivityMemcpyPtoP4, COPY; FIELD(from_device, srcDeviceId);
       FIELD(to_device, dstDeviceId))
LAYOUT(Set, cupti::Set, CUpti_ActivityMemset4, WORK; FIELD(bytes, bytes); FIELD(memory, memoryKind))
LAYOUT(Graph, cupti::Graph, CUpti_ActivityGraphTrace, WORK)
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
LAYOUT(CallbackData, cupti::CallbackData, CUpti_CallbackData, FIELD(parameters, functionParams);
       FIELD(result, functionReturnValue); FIELD(correlation, correlationId))
LAYOUT(StateData, cupti::StateData, CUpti_StateData, FIELD(result, notification.result))
LAYOUT(AllocationProperties, cupti::AllocationProperties, CUmemAllocationProp,
       FIELD(location_type, location.type);
       FIELD(device, location.id); EXPECT_VALUE(cupti::kOnDevice, CU_MEM_LOCATION_TYPE_DEVICE))
LAYOUT(NvmlMemory, cupti::NvmlMemory, nvmlMemory_v2_t, FIELD(free, free); FIELD(used, used);
       EXPECT_EQ(Ours().version, nvmlMemory_v2))
LAYOUT(NvmlUtilisation, cupti::NvmlUtilisation, nvmlUtilization_t, FIELD(gpu, gpu);
       EXPECT_EQ(sizeof(Ours), sizeof(Theirs)))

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
  EXPECT_VALUE(cupti::kContextEnders[2].id, CUPTI_DRIVER_TRACE_CBID_cuDevicePrimaryCtxReset_v2);
  EXPECT_VALUE(cupti::kContextEnds.domain, CUPTI_CB_DOMAIN_RESOURCE);
  EXPECT_VALUE(cupti::kContextEnds.id, CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING);
  EXPECT_VALUE(cupti::kFatalError.domain, CUPTI_CB_DOMAIN_STATE);
  EXPECT_VALUE(cupti::kFatalError.id, CUPTI_CBID_STATE_FATAL_ERROR);
  EXPECT_VALUE(cupti::kProfilerStarts[0].id, CUPTI_RUNTIME_TRACE_CBID_cudaProfilerStart_v4000);
  EXPECT_VALUE(cupti::kProfilerStops[0].id, CUPTI_RUNTIME_TRACE_CBID_cudaProfilerStop_v4000);
  EXPECT_VALUE(cupti::kMemRetain.id, CUPTI_DRIVER_TRACE_CBID_cuMemRetainAllocationHandle);
  EXPECT_VALUE(cupti::kNotReady, cudaErrorNotReady);
}

#define RUNTIME(function, size)                                                      \
  std::tuple(cupti::Domain::kRuntime, uint32_t{CUPTI_RUNTIME_TRACE_CBID_##function}, \
             offsetof(function##_params, size))
#define DRIVER(function, size)                                                     \
  std::tuple(cupti::Domain::kDriver, uint32_t{CUPTI_DRIVER_TRACE_CBID_##function}, \
             offsetof(function##_params, size))

TEST(GpuAbi, AllocatorsAndWhereTheirSizesAre) {
  const std::vector theirs{RUNTIME(cudaMalloc_v3020, size),
                           RUNTIME(cudaMallocPitch_v3020, height),
                           RUNTIME(cudaMallocManaged_v6000, size),
                           RUNTIME(cudaMallocAsync_v11020, size),
                           RUNTIME(cudaMallocAsync_ptsz_v11020, size),
                           RUNTIME(cudaMallocFromPoolAsync_v11020, size),
                           RUNTIME(cudaMallocFromPoolAsync_ptsz_v11020, size),
                           DRIVER(cuMemAlloc_v2, bytesize),
                           DRIVER(cuMemAllocPitch_v2, Height),
                           DRIVER(cuMemAllocManaged, bytesize),
                           DRIVER(cuMemAllocAsync, bytesize),
                           DRIVER(cuMemAllocAsync_ptsz, bytesize),
                           DRIVER(cuMemAllocFromPoolAsync, bytesize),
                           DRIVER(cuMemAllocFromPoolAsync_ptsz, bytesize),
                           DRIVER(cuMemCreate, size)};
  ASSERT_EQ(theirs.size(), cupti::kAllocators.size());
  for (size_t at = 0; at < theirs.size(); ++at) {
    const cupti::Allocator& ours = cupti::kAllocators.at(at);
    EXPECT_EQ(std::tuple(ours.domain, ours.id, size_t{ours.is_pitched ? 24U : 8U}), theirs[at]);
  }
}

TEST(GpuAbi, NvmlsConstants) {
  EXPECT_VALUE(cupti::kNvmlNotFound, NVML_ERROR_NOT_FOUND);
  EXPECT_VALUE(cupti::kNvmlUuidBytes, NVML_DEVICE_UUID_V2_BUFFER_SIZE);
  EXPECT_VALUE(GpuReading::kNoLibrary, NVML_ERROR_LIBRARY_NOT_FOUND);
  EXPECT_VALUE(GpuReading::kNoFunction, NVML_ERROR_FUNCTION_NOT_FOUND);
  EXPECT_VALUE(GpuReading::kLost, NVML_ERROR_GPU_IS_LOST);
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
