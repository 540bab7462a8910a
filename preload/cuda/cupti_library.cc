#include "preload/cuda/cupti_library.h"

#include <dlfcn.h>

#include <algorithm>

#include "preload/modules.h"
#include "proto/cupti_search.h"
#include "proto/text.h"

namespace libprof::cuda {
namespace {

std::pair<void*, std::string> Open(int driver_major) {
  const std::vector<std::string> libraries = LoadedLibraries();
  const auto loaded = std::ranges::find_if(
      libraries, [](const std::string& path) { return FileName(path).starts_with("libcupti"); });
  std::string failure = "the driver is older than CUDA " + std::to_string(kOldestCuda);
  for (const std::string& path : loaded != libraries.end()
                                     ? std::vector{*loaded}
                                     : CuptiCandidates(driver_major, libraries)) {
    if (void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_NODELETE)) return {library, path};
    failure = dlerror();
  }
  throw Unavailable("CUPTI was not found (" + failure +
                    "). Name it in LIBPROF_CUPTI_LIBRARY; `prof doctor` says how to get it");
}

}  // namespace

Cupti Cupti::Load(int driver_major) {
  const std::pair<void*, std::string> opened = Open(driver_major);
  const std::string shown = ShellWord(opened.second);
  Cupti cupti{.library = opened.first};
  const auto bind = [&](auto& function, const char* name) {
    if (BindSymbol(cupti.library, name, function)) return;
    throw Unavailable(shown + " has no " + name + ". Name a CUPTI in LIBPROF_CUPTI_LIBRARY");
  };
  int (*get_version)(uint32_t*) = nullptr;
  bind(get_version, "cuptiGetVersion");
  const int major = get_version(&cupti.version) == abi::kSuccess ? CudaOfCupti(cupti.version) : 0;
  if (major < kOldestCuda || major > kNewestCuda) {
    throw Unavailable(shown + " has version " + std::to_string(cupti.version) +
                      ", and libprof reads the CUPTI of CUDA " + std::to_string(kOldestCuda) +
                      " to " + std::to_string(kNewestCuda) +
                      ". Use one of those, or a newer libprof");
  }
  bind(cupti.subscribe, "cuptiSubscribe");
  bind(cupti.unsubscribe, "cuptiUnsubscribe");
  bind(cupti.enable_callback, "cuptiEnableCallback");
  bind(cupti.callback_name, "cuptiGetCallbackName");
  bind(cupti.result_string, "cuptiGetResultString");
  bind(cupti.timestamp, "cuptiGetTimestamp");
  bind(cupti.thread_id_type, "cuptiGetThreadIdType");
  bind(cupti.set_thread_id_type, "cuptiSetThreadIdType");
  bind(cupti.register_callbacks, "cuptiActivityRegisterCallbacks");
  bind(cupti.enable, "cuptiActivityEnable");
  bind(cupti.disable, "cuptiActivityDisable");
  bind(cupti.flush, "cuptiActivityFlushAll");
  bind(cupti.next_record, "cuptiActivityGetNextRecord");
  bind(cupti.dropped_records, "cuptiActivityGetNumDroppedRecords");
  if (BindSymbol(cupti.library, "cuptiActivityEnableRuntimeApi", cupti.enable_runtime_call)) {
    bind(cupti.enable_driver_call, "cuptiActivityEnableDriverApi");
  }
  return cupti;
}

std::string Cupti::Explain(int result) const {
  const char* text = nullptr;
  const bool named = result_string(result, &text) == abi::kSuccess && text != nullptr;
  return named ? text : "error " + std::to_string(result);
}

}  // namespace libprof::cuda
