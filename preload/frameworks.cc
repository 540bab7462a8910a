// Hooks a training framework when Python loads it.

#include "preload/jax/session.h"
#include "preload/python/interpreter.h"
#include "preload/torch/session.h"

namespace libprof {
namespace {

void HookFramework(std::string_view extension, void* library) noexcept {
  if (extension == "_C") torch::OnExtension(library);
  if (extension == "_jax") jax::OnExtension();
}

[[gnu::constructor]] void WatchForFrameworks() noexcept { python::WatchExtensions(HookFramework); }

}  // namespace
}  // namespace libprof
