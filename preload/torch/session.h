// Hooks PyTorch in a Python process. Its trace starts only once it is known to be a rank or to
// train: launchers and the workers of a DataLoader import PyTorch too.
#pragma once

namespace libprof::torch {

// For python::WatchExtensions, with any module named _C.
void OnExtension(void* library) noexcept;

}  // namespace libprof::torch
