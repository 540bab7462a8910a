// Values as bytes, for another process or for the cache. Only the same build can read them.
#pragma once

#include <cereal/archives/binary.hpp>
#include <cereal/types/map.hpp>
#include <cereal/types/memory.hpp>
#include <cereal/types/optional.hpp>
#include <cereal/types/set.hpp>
#include <cereal/types/string.hpp>
#include <cereal/types/tuple.hpp>
#include <cereal/types/utility.hpp>
#include <cereal/types/vector.hpp>
#include <filesystem>
#include <sstream>

// Names all of a struct's members, and stops compiling when it gains one.
#define LIBPROF_PACK(Type, ...)                                       \
  template <typename Archive>                                         \
  void serialize(Archive& archive, std::type_identity_t<Type>& all) { \
    auto& [__VA_ARGS__] = all;                                        \
    archive(__VA_ARGS__);                                             \
  }

namespace cereal {

// A template, or a string would pass for a path.
template <typename Archive, std::same_as<std::filesystem::path> Path>
void serialize(Archive& archive, Path& path) {
  std::string text = path;
  archive(text);
  if constexpr (Archive::is_loading::value) path = text;
}

}  // namespace cereal

// The same for a struct with a base, whose members cannot be counted.
#define LIBPROF_PACK_WITH_BASE(Base, ...)            \
  template <typename Archive>                        \
  void serialize(Archive& archive) {                 \
    archive(static_cast<Base&>(*this), __VA_ARGS__); \
  }

namespace libprof {

// A plain struct goes as its bytes, so it must hold no pointer and no view.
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

}  // namespace libprof
