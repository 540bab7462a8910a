// Reads GPUs' memory, utilisation and power through NVML, on a thread of its own since NVML can
// block. Any thread may call these. They do nothing where LIBPROF_MONITOR is off.
#pragma once

#include <span>

#include "proto/activities.h"

namespace libprof::cuda {

// Before the others, and only once.
void StartGpuMonitor();

// Those that the process has used so far.
void MonitorGpus(std::span<const DeviceInfo> devices);
// For a process of which that is not known.
void MonitorAllGpus();

}  // namespace libprof::cuda
