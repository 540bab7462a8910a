// What an injected tool needs of NVTX version 3. Tests hold it against the real headers.
#pragma once

#include <cstddef>
#include <cstdint>

namespace libprof::nvtx::abi {

inline constexpr uint32_t kCallbacksTable = 1;
inline constexpr int kCoreModule = 1;
inline constexpr int kDomainModule = 5;

enum class Core : uint8_t {
  kMarkEx = 1,
  kMarkA,
  kMarkW,
  kRangeStartEx,
  kRangeStartA,
  kRangeStartW,
  kRangeEnd,
  kRangePushEx,
  kRangePushA,
  kRangePushW,
  kRangePop,
  kNameOsThreadA = 14,
  kNameOsThreadW,
};

enum class InDomain : uint8_t {
  kMarkEx = 1,
  kRangeStartEx,
  kRangeEnd,
  kRangePushEx,
  kRangePop,
  kRegisterStringA = 10,
  kRegisterStringW,
  kCreateA,
  kCreateW,
};

struct Callbacks {
  size_t size;
  int (*get_module_table)(int module, void**** table, unsigned* slots);
};

enum class MessageType : int32_t { kAscii = 1, kWide, kRegistered };
enum class PayloadType : uint32_t {
  kUnsigned64 = 1,
  kSigned64,
  kDouble,
  kUnsigned32,
  kSigned32,
  kFloat,
  kExtended = 0xdfbd0009,  // It points at PayloadData.
};

struct Attributes {
  uint16_t version;
  uint16_t size;
  uint32_t category;
  int32_t color_type;
  uint32_t color;
  PayloadType payload_type;
  int32_t payload_count;
  uint64_t payload;
  MessageType message_type;
  const void* message;
};

// The extension for structured payloads.

inline constexpr uint16_t kPayloadModule = 2;
inline constexpr uint16_t kOldestPayloadLayout = 0x0103;
inline constexpr uint16_t kNewestPayloadLayout = 0x0104;
inline constexpr uint64_t kSchemaHasId = 1 << 8;
inline constexpr uint64_t kFirstDynamicSchema = uint64_t{1} << 32;

enum class WithPayload : uint8_t {
  kSchemaRegister = 0,
  kMark = 2,
  kRangePush,
  kRangePop,
  kRangeStart,
  kRangeEnd,
  kDomainIsEnabled,
};

struct Segment {
  size_t id;
  size_t count;
  void** slots;
};

struct ModuleInfo {
  uint16_t version;
  uint16_t size;
  uint16_t module;
  uint16_t layout;
  size_t count;
  Segment* segments;
};

struct PayloadData {
  uint64_t schema;
  size_t size;
  const void* payload;
};

struct SchemaEntry {
  uint64_t flags;
  uint64_t type;
  const char* name;
  const char* description;
  uint64_t detail;
  uint64_t offset;
  const void* semantics;
  const void* reserved;
};

struct Schema {
  uint64_t fields;
  const char* name;
  uint64_t type;
  uint64_t flags;
  const SchemaEntry* entries;
  size_t count;
  size_t payload_size;
  size_t alignment;
  uint64_t id;
};

}  // namespace libprof::nvtx::abi
