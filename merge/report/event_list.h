// `prof report --events`.
#pragma once

#include <functional>

#include "merge/model/selection.h"
#include "merge/read/read_context.h"
#include "merge/symbols/source_names.h"

namespace libprof {

// Gives `print` the MPI, CUDA and NCCL calls of `selection`, a block of lines at a time, in the
// order that they began. A call that encloses others follows them. As JSON, each line is an object.
void ListEvents(const Run& run, const Selection& selection, bool as_json, ReadContext& context,
                SourceNames& names, const std::function<void(std::string_view)>& print);

}  // namespace libprof
