// Sends values between the members of a Team, which all run one binary.
#pragma once

#include <cereal/archives/binary.hpp>
#include <cereal/types/map.hpp>
#include <cereal/types/optional.hpp>
#include <cereal/types/set.hpp>
#include <cereal/types/string.hpp>
#include <cereal/types/tuple.hpp>
#include <cereal/types/utility.hpp>
#include <cereal/types/vector.hpp>
#include <sstream>

#include "merge/base/team.h"

// Names all of a struct's members, and stops compiling when it gains one.
#define LIBPROF_PACK(Type, ...)                                       \
  template <typename Archive>                                         \
  void serialize(Archive& archive, std::type_identity_t<Type>& all) { \
    auto& [__VA_ARGS__] = all;                                        \
    archive(__VA_ARGS__);                                             \
  }

namespace libprof {

// What holds no pointer goes as its bytes.
template <typename Archive, typename Plain>
requires std::is_class_v<Plain> && std::is_aggregate_v<Plain> && std::is_trivially_copyable_v<Plain>
void serialize(Archive& archive, Plain& value) {
  archive(cereal::binary_data(&value, sizeof value));
}

template <typename Value>
std::string Pack(const Value& value) {
  std::ostringstream stream;
  {
    cereal::BinaryOutputArchive archive(stream);
    archive(value);
  }
  return std::move(stream).str();
}

template <typename Value>
Value Unpack(std::string bytes) {
  std::istringstream stream(std::move(bytes));
  cereal::BinaryInputArchive archive(stream);
  Value value{};
  archive(value);
  return value;
}

// On the leader, calls `take` with what each of the others makes, in their order.
template <typename Make, typename Take>
void Gather(Team& team, Make make, Take take) {
  if (team.size() == 1) return;
  std::vector<std::string> parcels(team.size());
  if (!team.leads()) parcels[0] = Pack(make());
  parcels = team.Exchange(std::move(parcels));
  for (uint32_t member = 1; team.leads() && member < team.size(); ++member)
    take(Unpack<decltype(make())>(std::move(parcels[member])));
}

template <typename Value>
void Broadcast(Team& team, Value& value) {
  if (team.size() == 1) return;
  std::string bytes = team.leads() ? Pack(value) : "";
  team.Broadcast(bytes);
  if (!team.leads()) value = Unpack<Value>(std::move(bytes));
}

}  // namespace libprof
