#pragma once

#include <cstdint>
#include <string>

#include "merge/base/pack.h"

namespace libprof {

// One frame of a stack, as far as it could be named.
struct Source {
  std::string function;  // These are empty or 0 where they are not known.
  std::string file;
  uint32_t line = 0;
  std::string address;  // As "libapp.so+0x1a2b". Empty for an interpreter's frame.

  // "halo.f90:88", or else the address.
  std::string Line() const;
  // "halo.f90:88 in exchange".
  std::string Text() const;
  // The function, or else the module.
  std::string Function() const;
};
LIBPROF_PACK(Source, function, file, line, address)

}  // namespace libprof
