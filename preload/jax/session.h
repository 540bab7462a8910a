// Hooks JAX in a Python process. Its trace starts once it has a rank, compiles or begins a step.
#pragma once

namespace libprof::jax {

// For python::WatchExtensions, with jaxlib's module.
void OnExtension() noexcept;

}  // namespace libprof::jax
