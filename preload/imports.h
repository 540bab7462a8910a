#pragma once

#include <link.h>

#include <functional>
#include <string_view>

namespace libprof {

// Points each function that a loaded module imports at what `choose` returns for its name, unless
// that is null. The module must be fully relocated, and must stay loaded meanwhile.
void RedirectImports(const dl_phdr_info& module,
                     const std::function<void*(std::string_view)>& choose);

}  // namespace libprof
