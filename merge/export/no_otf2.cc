#include "merge/base/error.h"
#include "merge/export/exports.h"

namespace libprof {

Exported WriteOtf2(const Run& /*run*/, const Selection& /*selection*/,
                   const std::filesystem::path& /*path*/, const Progress& /*on_progress*/) {
  throw Error(
      "this prof was built without libotf2.\nInstall OTF2 3.0 or later, and build it again.");
}

}  // namespace libprof
