#include "preload/nvtx/ranges.h"

#include <algorithm>
#include <unordered_map>

#include "collector/clock.h"
#include "preload/thread_recorder.h"
#include "proto/hash.h"
#include "proto/text.h"

namespace libprof::nvtx {
namespace {

// Past these, ranges are counted and not recorded: some programs never end theirs.
constexpr size_t kMaxDepth = 4096;
constexpr size_t kMaxStarted = size_t{1} << 16;

// What NVTX returns when it has no tool.
constexpr int kNotTracked = -2;

struct Range {
  Handle domain = nullptr;
  std::string name;
  uint64_t name_hash = HashBytes("");
  Payload payload = Payload::kNone;
  uint32_t thread = 0;
  int depth = 0;
  uint32_t generation = 0;
  Activity activity;

  [[gnu::always_inline]] void Describe(const ThreadRecorder& owner, Handle in, const Label& label) {
    if (label.wide_text != nullptr) {
      Rename(Narrow(label.wide_text));
    } else {
      // One byte past the limit, by which the recorder knows that it was cut.
      Rename(label.text.substr(0, kMaxActivityTextBytes + 1));
    }
    domain = in;
    payload = label.payload;
    thread = owner.id();
    generation = process::generation;
    activity = {.begin = Clock::Now(), .value = label.value};
  }

  // A place on the stack often gets the name that it had last.
  [[gnu::always_inline]] void Rename(std::string_view text) {
    if (name == text) return;
    name = text;
    name_hash = HashBytes(text);
  }

  [[gnu::always_inline]] void Record(ThreadRecorder& recorder, ActivityKind kind) const {
    Record(recorder, kind, activity);
  }

  [[gnu::always_inline]] void Record(ThreadRecorder& recorder, ActivityKind kind,
                                     const Activity& numbers) const {
    const uint64_t rest = uint64_t{thread} << 16 | uint64_t{static_cast<uint8_t>(payload)} << 8 |
                          static_cast<uint8_t>(kind);
    // Equal domains have one handle.
    const uint64_t mixed =
        reinterpret_cast<uintptr_t>(domain) * 0xc2b2ae3d27d4eb4f + rest * 0x9e3779b97f4a7c15;
    recorder.activities().Add(kind, name_hash + (mixed ^ mixed >> 32), numbers, [&] {
      return ActivityShape{
          .numbers = {.kind = kind, .variant = static_cast<uint8_t>(payload), .thread = thread},
          .name = name,
          .detail = domain != nullptr ? std::string_view(*domain) : ""};
    });
  }

  [[gnu::always_inline]] void RecordEnd(ThreadRecorder& recorder) {
    activity.duration = Clock::End(activity.begin) - activity.begin;
    Record(recorder, ActivityKind::kRange);
  }
};

// One thread's pushed ranges, of all domains. Entries past `size` keep their memory for the next.
struct Stack {
  std::vector<Range> ranges;
  size_t size = 0;
  uint64_t pushed = 0;
  std::unordered_map<Handle, uint64_t> overflow;
  uint64_t frame = 0;  // The latest in which all its ranges are named.

  // `prof status` reads only the last frames, and an outer range may have begun long before.
  [[gnu::cold]] void Repeat(ThreadRecorder& recorder) {
    constexpr size_t kMaxRepeated = 32;
    const uint64_t now = Clock::Now();
    for (const Range& range : std::span(ranges).first(std::min(size, kMaxRepeated))) {
      range.Record(recorder, ActivityKind::kOpenRange,
                   {.begin = now, .id = range.activity.id, .value = range.activity.begin});
    }
    frame = recorder.activities().sequence();
  }

  Range& Spare() { return size < ranges.size() ? ranges[size] : ranges.emplace_back(); }

  Range* Top(Handle domain) {
    for (size_t at = size; at > 0; --at) {
      if (ranges[at - 1].domain == domain) return &ranges[at - 1];
    }
    return nullptr;
  }

  bool PopOverflow(Handle domain) {
    const auto entry = overflow.empty() ? overflow.end() : overflow.find(domain);
    if (entry == overflow.end()) return false;
    if (--entry->second == 0) overflow.erase(entry);
    return true;
  }
};

// Under process::TableMutex, and never destroyed.
std::unordered_map<uint64_t, Range>& Started() {
  static auto* const started = new std::unordered_map<uint64_t, Range>;
  return *started;
}

nccl::Arguments ArgumentsIn(const abi::PayloadData* data) {
  return data != nullptr ? DecodeNccl(*data) : nccl::Arguments{};
}

}  // namespace

std::string Narrow(const wchar_t* text) {
  std::string narrow;
  for (; text != nullptr && *text != 0 && narrow.size() <= kMaxActivityTextBytes; ++text) {
    AppendUtf8(std::char_traits<wchar_t>::to_int_type(*text), narrow);
  }
  return narrow;
}

void Mark(Handle domain, const Label& label) noexcept {
  ThreadRecorder::With([&](ThreadRecorder& thread) {
    auto& mark = thread.Get<Stack>().Spare();
    mark.Describe(thread, domain, label);
    mark.Record(thread, ActivityKind::kMark);
  });
}

void NameThread(uint32_t thread, const Label& label) noexcept {
  ThreadRecorder::With([&](ThreadRecorder& caller) {
    Range named;
    named.Describe(caller, nullptr, label);
    named.thread = thread;
    named.Record(caller, ActivityKind::kThreadName);
  });
}

int Push(Handle domain, const Label& label) noexcept {
  int depth = kNotTracked;
  ThreadRecorder::With([&](ThreadRecorder& thread) {
    auto& stack = thread.Get<Stack>();
    if (stack.size == kMaxDepth || (!stack.overflow.empty() && stack.overflow.contains(domain))) {
      ++stack.overflow[domain];
      return ThreadRecorder::CountLoss();
    }
    if (stack.frame != thread.activities().sequence()) [[unlikely]]
      stack.Repeat(thread);
    const Range* outer = stack.Top(domain);
    depth = outer != nullptr ? outer->depth + 1 : 0;
    Range& range = stack.Spare();
    range.Describe(thread, domain, label);
    range.depth = depth;
    range.activity.id = ++stack.pushed;
    ++stack.size;
    range.Record(thread, ActivityKind::kRangeBegin);
    if (IsNccl(domain)) nccl::BeginCall(thread, range.name, ArgumentsIn(label.data));
  });
  return depth;
}

int Pop(Handle domain, const abi::PayloadData* data) noexcept {
  int depth = kNotTracked;
  ThreadRecorder::With([&](ThreadRecorder& thread) {
    auto& stack = thread.Get<Stack>();
    Range* top = stack.Top(domain);
    if (stack.PopOverflow(domain) || top == nullptr) return;
    Range* const end = stack.ranges.data() + stack.size;
    if (top + 1 != end) std::rotate(top, top + 1, end);
    Range& range = stack.ranges[--stack.size];
    depth = range.depth;
    range.RecordEnd(thread);
    if (IsNccl(domain)) nccl::EndCall(thread, range.name, range.activity.begin, ArgumentsIn(data));
  });
  return depth;
}

uint64_t Start(Handle domain, const Label& label) noexcept {
  static std::atomic<uint64_t> ids = 0;
  const uint64_t id = ++ids;
  ThreadRecorder::With([&](ThreadRecorder& thread) {
    Range range;
    range.Describe(thread, domain, label);
    range.activity.id = id;
    {
      const std::lock_guard lock(process::TableMutex());
      if (Started().size() == kMaxStarted) return ThreadRecorder::CountLoss();
      Started().emplace(id, range);
    }
    range.Record(thread, ActivityKind::kRangeBegin);
  });
  return id;
}

void End(uint64_t id) noexcept {
  ThreadRecorder::With([&](ThreadRecorder& thread) {
    std::unique_lock lock(process::TableMutex());
    auto ended = Started().extract(id);
    lock.unlock();
    if (ended && ended.mapped().generation == process::generation) ended.mapped().RecordEnd(thread);
  });
}

}  // namespace libprof::nvtx
