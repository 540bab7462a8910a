#pragma once

#include <string_view>

#include "proto/buffer_layout.h"

namespace libprof {

// An intercepted function. Its address is its identity, so it must be static.
struct Function {
  constexpr explicit Function(std::string_view text, bool on_device = false)
      : device_memory(on_device) {
    for (size_t i = 0; i < text.size(); ++i) name.at(i) = text[i];
  }
  std::string_view Name() const noexcept {
    const std::string_view padded(name.data(), name.size());
    return padded.substr(0, padded.find('\0'));
  }

  FunctionName name{};
  bool device_memory;         // This one stands for the calls that have a buffer in GPU memory.
  const char* datatype = "";  // Likewise, for the calls whose data is of this type. It is short.
};

}  // namespace libprof
