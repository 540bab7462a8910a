#include "merge/model/communication_kernels.h"

#include <algorithm>
#include <array>

namespace libprof {
namespace {

struct KnownKernels {
  std::string_view library;
  std::string_view scope;  // A part of their namespaces, where the name alone would say too little.
  std::string_view start;  // Of the name inside those.
};

// The first that fits counts. A kernel that only prepares a transfer on its own GPU is not among
// them, and neither is a matrix product that also communicates.
constexpr auto kKnownKernels = std::to_array<KnownKernels>({
    {"PyTorch", "c10d::symmetric_memory::", ""},
    {"PyTorch", "c10d::nccl_extension::", ""},
    {"PyTorch", "c10d::nvshmem_extension::", "allToAllV"},
    {"PyTorch", "c10d::nvshmem_extension::", "exchangeSplitAndOffset"},
    {"PyTorch", "c10d::nvshmem_extension::", "tile_reduce_kernel"},
    {"PyTorch", "", "one_shot_all_reduce_kernel"},
    {"PyTorch", "", "two_shot_all_reduce_kernel"},
    {"PyTorch", "", "multimem_all_"},
    {"PyTorch", "", "multimem_one_shot_"},

    {"NVSHMEM", "", "nvshmemi_proxy_"},
    {"NVSHMEM", "", "nvshmemi_signal_"},
    {"NVSHMEM", "", "alltoall_on_stream_kernel"},
    {"NVSHMEM", "", "barrier_on_stream_kernel"},
    {"NVSHMEM", "", "broadcast_on_stream_kernel"},
    {"NVSHMEM", "", "fcollect_on_stream_kernel"},
    {"NVSHMEM", "", "rdxn_on_stream_kernel"},
    {"NVSHMEM", "", "reducescatter_on_stream_kernel"},
    {"NVSHMEM", "", "sync_on_stream_kernel"},

    {"DeepEP", "deep_ep::", "dispatch_impl"},
    {"DeepEP", "deep_ep::", "combine_impl"},
    {"DeepEP", "deep_ep::", "hybrid_"},
    {"DeepEP", "deep_ep::", "engram_fetch"},
    {"DeepEP", "deep_ep::", "pp_"},
    {"DeepEP", "deep_ep::", "barrier"},
    {"DeepEP", "deep_ep::", "notify_"},
    {"DeepEP", "deep_ep::", "cached_notify"},
    {"DeepEP", "deep_ep::", "clean_low_latency_buffer"},
    {"DeepEP", "::intranode::", "dispatch"},
    {"DeepEP", "::intranode::", "combine"},
    {"DeepEP", "::internode", "dispatch"},
    {"DeepEP", "::internode", "combine"},

    {"XLA", "stream_executor::", "AllReduceKernel"},
    {"XLA", "stream_executor::", "RaggedAllToAll"},
    {"XLA", "stream_executor::", "MultiGpuBarrier"},

    {"Transformer Engine", "", "userbuffers_"},
    {"Transformer Engine", "", "kuserbuffers_pu"},
    {"Transformer Engine", "", "wait_until_on_stream_and_reset"},

    {"SGLang", "sglang::", "all_reduce_"},
    {"SGLang", "sglang::", "cross_device_reduce_"},
    {"vLLM", "", "cross_device_reduce_"},

    {"FlashInfer", "flashinfer::mixed_comm::", ""},
    {"FlashInfer", "flashinfer::comm::", ""},

    // FlashInfer has copies of these.
    {"TensorRT-LLM", "", "oneShotAllReduceKernel"},
    {"TensorRT-LLM", "", "twoShotAllReduceKernel"},
    {"TensorRT-LLM", "", "oneshotAllreduceFusionKernel"},
    {"TensorRT-LLM", "", "twoshotAllreduceKernel"},
    {"TensorRT-LLM", "", "allreduce_fusion_kernel_"},
    {"TensorRT-LLM", "", "moereduce_allreduce_fusion_kernel_"},
    {"TensorRT-LLM", "", "moefinalize_allreduce_fusion_kernel_"},
    {"TensorRT-LLM", "", "one_shot_all_reduce_norm_kernel"},
    {"TensorRT-LLM", "", "one_shot_prenorm_all_reduce_norm_kernel"},
    {"TensorRT-LLM", "", "lamport_style_one_shot_all_reduce_norm_kernel"},
    {"TensorRT-LLM", "", "multiGpuBarrierKernel"},
    {"TensorRT-LLM", "", "moeAllToAllKernel"},
    {"TensorRT-LLM", "", "moeA2ADispatchKernel"},
    {"TensorRT-LLM", "", "moeA2ACombineKernel"},
});

}  // namespace

std::string_view CommunicationLibraryOf(std::string_view name) {
  // Its arguments of either kind may name anything, so they are left out.
  constexpr std::string_view kUnnamed = "(anonymous namespace)";
  if (name.starts_with("void ")) name.remove_prefix(5);
  size_t end = name.find_first_of("<(");
  while (end != std::string_view::npos && name.substr(end).starts_with(kUnnamed))
    end = name.find_first_of("<(", end + kUnnamed.size());
  name = name.substr(0, end);
  const std::string_view scope = name.substr(0, name.rfind(':') + 1);
  name.remove_prefix(scope.size());

  // NVSHMEM has one of these for each type.
  if (name.starts_with("nvshmemi_") && name.ends_with("_on_stream_kernel")) return "NVSHMEM";
  const auto* const known = std::ranges::find_if(kKnownKernels, [&](const KnownKernels& own) {
    return name.starts_with(own.start) && scope.find(own.scope) != std::string_view::npos;
  });
  return known != kKnownKernels.end() ? known->library : "";
}

}  // namespace libprof
