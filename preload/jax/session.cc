#include "preload/jax/session.h"

#include <array>
#include <utility>

#include "collector/guards.h"
#include "collector/log.h"
#include "preload/pool_counters.h"
#include "preload/process.h"
#include "preload/python/interpreter.h"
#include "preload/python/scripts.h"
#include "proto/settings.h"

namespace libprof::jax {
namespace {

using python::api;
using python::Object;

Object NameRelease(Object /*self*/, Object arguments) noexcept {
  const char* version = nullptr;
  if (api().parse(arguments, "s", &version) == 0) return nullptr;
  try {
    const IoGuard io_guard;
    process::SetFramework(std::string("JAX ") + version, nullptr);
  } catch (const std::exception&) {
    log::WarnOnce("out of memory: the trace does not name JAX");
  }
  return api().build("");
}

// A counter of -1 becomes kNoReading.
Object ReportPool(Object /*self*/, Object arguments) noexcept {
  unsigned int device = 0;
  std::array<unsigned long long, 5> bytes{};  // NOLINT(google-runtime-int): the format's type.
  auto& [allocated, reserved, peak, limit, refused] = bytes;
  if (api().parse(arguments, "IKKKKK", &device, &allocated, &reserved, &peak, &limit, &refused) ==
      0)
    return nullptr;
  const PoolCounters counters{allocated, reserved, peak, limit};
  if (refused != 0) {
    pools::ReportRefusal("JAX", device, refused, counters);
  } else {
    pools::Report("JAX", device, counters);
  }
  return api().build("");
}

constexpr auto kJaxMethods = std::to_array<python::Method>(
    {{"name_release", NameRelease}, {"report_pool", ReportPool}, {"poll_with", python::PollWith}});

}  // namespace

void OnExtension() noexcept {
  static bool is_hooked = false;  // Under the GIL.
  if (!std::exchange(is_hooked, true) && kJaxSetting.Read() != "off")
    python::Run(python::kJaxScript, kJaxMethods);
}

}  // namespace libprof::jax
