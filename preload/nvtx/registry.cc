#include "preload/nvtx/registry.h"

#include <strings.h>

#include <cstring>
#include <map>
#include <set>
#include <span>

#include "preload/process.h"

namespace libprof::nvtx {
namespace {

using Offset = std::optional<uint64_t>;

struct Layout {
  Offset communicator;
  Offset bytes;
  Offset peer;
  Offset members;
  Offset member;
};

// Under process::TableMutex, and never destroyed.
struct Tables {
  std::set<std::string, std::less<>> texts;
  std::map<uint64_t, Layout> layouts;
  uint64_t next_schema = abi::kFirstDynamicSchema;
};

Tables& TheTables() {
  static auto* const tables = new Tables;
  return *tables;
}

Layout LayoutOf(const abi::Schema& schema) {
  Layout layout;
  for (const abi::SchemaEntry& entry : std::span(schema.entries, schema.count)) {
    const auto is = [&](const char* name) {
      return entry.name != nullptr && strcasecmp(entry.name, name) == 0;
    };
    if (is("NCCL communicator ID")) layout.communicator = entry.offset;
    if (is("Message size [bytes]") || is("Bytes")) layout.bytes = entry.offset;
    if (is("Root") || is("Peer rank")) layout.peer = entry.offset;
    if (is("No. of ranks")) layout.members = entry.offset;
    if (is("Rank")) layout.member = entry.offset;
  }
  return layout;
}

template <typename Value>
std::optional<Value> Field(const abi::PayloadData& data, Offset offset) {
  if (!offset || *offset + sizeof(Value) > data.size) return std::nullopt;
  Value value{};
  std::memcpy(&value, static_cast<const char*>(data.payload) + *offset, sizeof value);
  return value;
}

}  // namespace

Handle Register(std::string_view text) {
  const std::lock_guard lock(process::TableMutex());
  auto& texts = TheTables().texts;
  const auto known = texts.find(text);
  return &*(known != texts.end() ? known : texts.emplace(text).first);
}

uint64_t RegisterSchema(Handle domain, const abi::Schema& schema) {
  const std::lock_guard lock(process::TableMutex());
  Tables& tables = TheTables();
  const bool has_id = (schema.fields & abi::kSchemaHasId) != 0 && schema.id != 0;
  const uint64_t id = has_id ? schema.id : tables.next_schema++;
  if (IsNccl(domain) && schema.entries != nullptr) tables.layouts[id] = LayoutOf(schema);
  return id;
}

nccl::Arguments DecodeNccl(const abi::PayloadData& data) {
  const std::lock_guard lock(process::TableMutex());
  const auto known = TheTables().layouts.find(data.schema);
  if (known == TheTables().layouts.end() || data.payload == nullptr) return {};
  const Layout& layout = known->second;
  return {.communicator = Field<uint64_t>(data, layout.communicator).value_or(0),
          .bytes = Field<uint64_t>(data, layout.bytes),
          .peer = Field<int32_t>(data, layout.peer).value_or(-1),
          .members = Field<int32_t>(data, layout.members).value_or(0),
          .member = Field<int32_t>(data, layout.member).value_or(-1)};
}

}  // namespace libprof::nvtx
