// What programs register with NVTX. Handles stay valid for good, in a forked child too. Any thread
// may call; all may throw std::bad_alloc.
#pragma once

#include <string>
#include <string_view>

#include "preload/nccl_ranges.h"
#include "preload/nvtx/abi.h"

namespace libprof::nvtx {

// A string's handle and a domain's are both the address of their text. Equal texts share one.
using Handle = const std::string*;
Handle Register(std::string_view text);

inline bool IsNccl(Handle domain) { return domain != nullptr && *domain == "NCCL"; }

// Returns the schema's id. Only NCCL's are kept.
uint64_t RegisterSchema(Handle domain, const abi::Schema& schema);

// The fields of one of NCCL's payloads. They are found by name, since they move between releases.
nccl::Arguments DecodeNccl(const abi::PayloadData& data);

}  // namespace libprof::nvtx
