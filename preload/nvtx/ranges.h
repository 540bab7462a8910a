// Records NVTX's ranges and marks. Any thread may call.
#pragma once

#include "preload/nvtx/registry.h"
#include "proto/activities.h"

namespace libprof::nvtx {

struct Label {
  std::string_view text;
  const wchar_t* wide_text = nullptr;  // In its place.
  Payload payload = Payload::kNone;
  uint64_t value = 0;
  const abi::PayloadData* data = nullptr;
};

// As UTF-8, whatever the locale.
std::string Narrow(const wchar_t* text);

void Mark(Handle domain, const Label& label) noexcept;
void NameThread(uint32_t thread, const Label& label) noexcept;

// These return the range's depth in its domain, or a negative number if there is none.
int Push(Handle domain, const Label& label) noexcept;
int Pop(Handle domain, const abi::PayloadData* data) noexcept;

// A range that any thread may end, with EndRange.
uint64_t Start(Handle domain, const Label& label) noexcept;

}  // namespace libprof::nvtx
