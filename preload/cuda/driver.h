// What we ask of the CUDA driver that the program has loaded. Any thread may call, but not from
// inside a callback of CUPTI's.
#pragma once

#include <optional>

#include "proto/activities.h"

namespace libprof::cuda {

// Before the rest. Returns the newest CUDA that the driver runs, or nothing if none is loaded.
std::optional<int> BindDriver() noexcept;

// With no UUID if the driver will not say.
DeviceInfo DescribeDevice(uint32_t ordinal);

}  // namespace libprof::cuda
