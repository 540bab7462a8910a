#pragma once

#include <fmt/format.h>

#include "merge/base/formatter.h"
#include "merge/model/catalog.h"

namespace libprof {

// Its own name or, with none, its key and how it was made.
inline std::string NameOf(const Catalog::Communicator& communicator) {
  if (!communicator.name.empty()) return communicator.name;
  return fmt::format("{:08x} ({}{}{})", communicator.key >> 32, Count(communicator.size, "rank"),
                     communicator.origin.empty() ? "" : ", from ", communicator.origin);
}

inline std::string NcclName(NcclFunction function) {
  return "nccl" + std::string(kNcclFunctionNames.at(static_cast<size_t>(function)));
}

}  // namespace libprof
