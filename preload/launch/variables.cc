#include "preload/launch/variables.h"

#include "collector/log.h"

namespace libprof::launch {

void WarnOfUnforwarded(std::string_view doubt, std::string_view remedy) {
  log::Warn("the launch is left as it is, and its ranks may not be traced: " + std::string(doubt) +
            ". " + std::string(remedy));
}

}  // namespace libprof::launch
