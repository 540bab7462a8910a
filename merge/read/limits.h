// The reader's limits, which are above all that the recorder writes. Each function says which one a
// message is past, or returns nothing.
#pragma once

#include <optional>
#include <string>

#include "proto/trace.pb.h"

namespace libprof {

std::optional<std::string> LimitPassedBy(const pb::Chunk& chunk);
std::optional<std::string> LimitPassedBy(const pb::Activities& activities);

}  // namespace libprof
