#include "merge/read/limits.h"

#include <algorithm>

#include "merge/base/formatter.h"
#include "proto/activities.h"
#include "proto/format.h"

namespace libprof {
namespace {

template <typename Messages, typename Text>
size_t Longest(const Messages& messages, Text text) {
  size_t longest = 0;
  for (const auto& message : messages) longest = std::max(longest, (message.*text)().size());
  return longest;
}

}  // namespace

std::optional<std::string> LimitPassedBy(const pb::Chunk& chunk) {
  const int definitions = chunk.sites_size() + chunk.modules_size() + chunk.communicators_size();
  if (static_cast<size_t>(definitions) > kMaxChunkDefinitions) {
    return Count(kMaxChunkDefinitions, "definition");
  }
  if (std::max(
          {Longest(chunk.sites(), &pb::Site::function), Longest(chunk.sites(), &pb::Site::datatype),
           Longest(chunk.modules(), &pb::Module::path),
           Longest(chunk.communicators(), &pb::Communicator::name),
           Longest(chunk.communicators(), &pb::Communicator::origin), chunk.thread_name().size()}) >
      kMaxNameBytes) {
    return Size(kMaxNameBytes) + " for a name";
  }
  if (Longest(chunk.modules(), &pb::Module::build_id) > kMaxBuildIdBytes) {
    return Size(kMaxBuildIdBytes) + " for a build id";
  }
  return std::nullopt;
}

std::optional<std::string> LimitPassedBy(const pb::Activities& activities) {
  if (Longest(activities.texts(), &pb::Text::text) <= kMaxActivityTextBytes) return std::nullopt;
  return Size(kMaxActivityTextBytes) + " for the name of a range or a kernel";
}

}  // namespace libprof
