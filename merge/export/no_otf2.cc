#include "merge/base/error.h"
#include "merge/export/exports.h"

namespace libprof {

Exported WriteOtf2(Session& /*session*/, const Selection& /*selection*/,
                   const std::filesystem::path& /*path*/) {
  throw Error(
      "this prof was built without libotf2.\nInstall OTF2 3.0 or later, and build it again.");
}

}  // namespace libprof
