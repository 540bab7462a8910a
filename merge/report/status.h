#pragma once

#include "merge/analyse/status/status.h"
#include "merge/symbols/source_names.h"

namespace libprof {

std::string TextStatus(const Run& run, const Status& status, const Catalog& catalog,
                       SourceNames& names);
std::string JsonStatus(const Run& run, const Status& status, const Catalog& catalog,
                       SourceNames& names, bool on_one_line);

}  // namespace libprof
