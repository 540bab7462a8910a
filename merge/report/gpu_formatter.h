// What the report and the timeline call things of CUDA's.
#pragma once

#include "merge/model/run.h"

namespace libprof {

std::string_view NameOf(Direction direction);  // host_to_device
std::string_view NameOf(MemoryKind memory);
std::string NameOf(const Device& device);

// World ranks.
std::vector<uint32_t> RanksOf(const Run& run, const Device& device);

// XProf's stat of this name, with the share of a multiprocessor's threads that the kernel can fill.
std::string KernelDetails(const ActivityShape::Numbers& kernel, const DeviceInfo& device);

}  // namespace libprof
