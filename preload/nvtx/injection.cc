// The entry points by which each module that uses NVTX hands us its tables of functions.

#include <bit>

#include "collector/guards.h"
#include "preload/nvtx/ranges.h"
#include "preload/ranges.h"
#include "proto/settings.h"

namespace libprof::nvtx {
namespace {

using abi::Attributes;
using abi::PayloadData;

Label LabelOf(const char* text) { return {.text = text != nullptr ? text : ""}; }
Label LabelOf(const wchar_t* text) { return {.wide_text = text}; }

void ReadPayload(const Attributes& attributes, Label& label) {
  const auto set = [&](Payload payload, auto value) {
    label.payload = payload;
    label.value = std::bit_cast<uint64_t>(value);
  };
  const auto low = static_cast<uint32_t>(attributes.payload);
  switch (attributes.payload_type) {
    case abi::PayloadType::kUnsigned64:
      return set(Payload::kUnsigned, attributes.payload);
    case abi::PayloadType::kSigned64:
      return set(Payload::kSigned, attributes.payload);
    case abi::PayloadType::kDouble:
      return set(Payload::kReal, attributes.payload);
    case abi::PayloadType::kUnsigned32:
      return set(Payload::kUnsigned, uint64_t{low});
    case abi::PayloadType::kSigned32:
      return set(Payload::kSigned, int64_t{static_cast<int32_t>(low)});
    case abi::PayloadType::kFloat:
      return set(Payload::kReal, double{std::bit_cast<float>(low)});
    case abi::PayloadType::kExtended:
      label.data = reinterpret_cast<const PayloadData*>(attributes.payload);
  }
}

Label LabelOf(const Attributes* attributes) {
  Label label;
  if (attributes == nullptr) return label;
  if (const void* message = attributes->message) {
    switch (attributes->message_type) {
      case abi::MessageType::kAscii:
        label.text = static_cast<const char*>(message);
        break;
      case abi::MessageType::kWide:
        label.wide_text = static_cast<const wchar_t*>(message);
        break;
      case abi::MessageType::kRegistered:
        label.text = *static_cast<Handle>(message);
    }
  }
  ReadPayload(*attributes, label);
  return label;
}

// With no memory it is 0, which NVTX takes for the default domain, no string and no schema.
template <typename Make>
auto OrNothing(Make make) noexcept -> decltype(make()) {
  const ErrnoGuard errno_guard;
  try {
    return make();
  } catch (const std::exception&) {
    return {};
  }
}

// It is kept for good, so no more of it is than could be recorded.
Handle RegisterText(const char* text) noexcept {
  return OrNothing(
      [&] { return Register(LabelOf(text).text.substr(0, kMaxActivityTextBytes + 1)); });
}
Handle RegisterText(const wchar_t* text) noexcept {
  return OrNothing([&] { return Register(Narrow(text)); });
}

// Given a handle, XLA pushes NVTX ranges in place of its own annotations, from which JAX's profiler
// and its scheduler take the names of ops.
template <typename Text>
Handle CreateDomain(const Text* name) noexcept {
  const Handle domain = RegisterText(name);
  const auto is_wanted = [&] { return *domain != kXlaDomain || kNvtxSetting.Read() == "xla"; };
  return domain != nullptr && OrNothing(is_wanted) ? domain : nullptr;
}

// Captureless lambdas go into the slots as plain functions.
template <typename Id>
class Table {
 public:
  Table(const abi::Callbacks& callbacks, int module) {
    if (callbacks.get_module_table(module, &slots_, &count_) == 0) count_ = 0;
  }

  template <typename Function>
  void Set(Id id, Function function) const {
    const auto at = static_cast<unsigned>(id);
    if (at < count_ && slots_[at] != nullptr) *slots_[at] = reinterpret_cast<void*>(+function);
  }

 private:
  void*** slots_ = nullptr;
  unsigned count_ = 0;
};

template <typename Message>
void FillForm(const Table<abi::Core>& core, abi::Core mark, abi::Core start, abi::Core push) {
  core.Set(mark, [](Message message) { Mark(nullptr, LabelOf(message)); });
  core.Set(start, [](Message message) { return Start(nullptr, LabelOf(message)); });
  core.Set(push, [](Message message) { return Push(nullptr, LabelOf(message)); });
}

void FillCore(const Table<abi::Core>& core) {
  using enum abi::Core;
  FillForm<const Attributes*>(core, kMarkEx, kRangeStartEx, kRangePushEx);
  FillForm<const char*>(core, kMarkA, kRangeStartA, kRangePushA);
  FillForm<const wchar_t*>(core, kMarkW, kRangeStartW, kRangePushW);
  core.Set(kRangeEnd, [](uint64_t id) { EndRange(id); });
  core.Set(kRangePop, [] { return Pop(nullptr, nullptr); });
  core.Set(kNameOsThreadA, [](uint32_t id, const char* name) { NameThread(id, LabelOf(name)); });
  core.Set(kNameOsThreadW, [](uint32_t id, const wchar_t* name) { NameThread(id, LabelOf(name)); });
}

void FillDomains(const Table<abi::InDomain>& table) {
  using enum abi::InDomain;
  using Given = const Attributes*;
  table.Set(kMarkEx, [](Handle domain, Given given) { Mark(domain, LabelOf(given)); });
  table.Set(kRangeStartEx,
            [](Handle domain, Given given) { return Start(domain, LabelOf(given)); });
  table.Set(kRangeEnd, [](Handle /*domain*/, uint64_t id) { EndRange(id); });
  table.Set(kRangePushEx, [](Handle domain, Given given) { return Push(domain, LabelOf(given)); });
  table.Set(kRangePop, [](Handle domain) { return Pop(domain, nullptr); });
  table.Set(kRegisterStringA, [](Handle /*in*/, const char* text) { return RegisterText(text); });
  table.Set(kRegisterStringW,
            [](Handle /*in*/, const wchar_t* text) { return RegisterText(text); });
  table.Set(kCreateA, [](const char* name) { return CreateDomain(name); });
  table.Set(kCreateW, [](const wchar_t* name) { return CreateDomain(name); });
}

// A range that begins in one interface may end in the other, so both must be filled.
void FillPayloads(const abi::Segment& segment) {
  using enum abi::WithPayload;
  using Data = const PayloadData*;
  const auto set = [&](abi::WithPayload id, auto function) {
    const auto at = static_cast<size_t>(id);
    if (at < segment.count) segment.slots[at] = reinterpret_cast<void*>(+function);
  };
  set(kSchemaRegister, [](Handle domain, const abi::Schema* schema) {
    return OrNothing([&] { return schema != nullptr ? RegisterSchema(domain, *schema) : 0; });
  });
  set(kMark, [](Handle domain, Data /*data*/, size_t /*count*/) { Mark(domain, {}); });
  set(kRangePush, [](Handle domain, Data /*data*/, size_t /*count*/) { return Push(domain, {}); });
  set(kRangePop, [](Handle domain, Data data, size_t count) {
    return Pop(domain, count != 0 ? data : nullptr);
  });
  set(kRangeStart,
      [](Handle domain, Data /*data*/, size_t /*count*/) { return Start(domain, {}); });
  set(kRangeEnd,
      [](Handle /*domain*/, uint64_t id, Data /*data*/, size_t /*count*/) { EndRange(id); });
  set(kDomainIsEnabled, [](Handle /*domain*/) { return uint8_t{1}; });
}

bool IsOn() noexcept {
  return OrNothing([] { return kNvtxSetting.Read() != "off"; });
}

}  // namespace

// Returning 0 from these makes NVTX unload us, which `-z nodelete` prevents, and do nothing.

extern "C" [[gnu::visibility("default")]] int InitializeInjectionNvtx2(
    const void* (*get_table)(uint32_t id)) {
  const auto* callbacks = static_cast<const abi::Callbacks*>(get_table(abi::kCallbacksTable));
  if (callbacks == nullptr || !IsOn()) return 0;
  FillCore({*callbacks, abi::kCoreModule});
  FillDomains({*callbacks, abi::kDomainModule});
  return 1;
}

extern "C" [[gnu::visibility("default")]] int InitializeInjectionNvtxExtension(
    abi::ModuleInfo* module) {
  if (!IsOn()) return 0;
  if (module->module == abi::kPayloadModule && module->layout >= abi::kOldestPayloadLayout &&
      module->layout <= abi::kNewestPayloadLayout && module->count != 0) {
    FillPayloads(module->segments[0]);
  }
  return 1;
}

}  // namespace libprof::nvtx
