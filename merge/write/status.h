#pragma once

#include "merge/analyse/status/status.h"

namespace libprof {

std::string TextStatus(const Run& run, const Status& status, const Catalog& catalog);
std::string JsonStatus(const Run& run, const Status& status, const Catalog& catalog,
                       bool on_one_line);

}  // namespace libprof
