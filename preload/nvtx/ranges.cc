#include "preload/nvtx/ranges.h"

#include <algorithm>
#include <unordered_map>

#include "preload/ranges.h"
#include "proto/text.h"

namespace libprof::nvtx {
namespace {

// Past this, ranges are counted and not recorded: some programs never end theirs.
constexpr size_t kMaxDepth = 4096;

// What NVTX returns when it has no tool.
constexpr int kNotTracked = -2;

// `wide` keeps the text of a label that has one.
[[gnu::always_inline]] inline RangeLabel Narrowed(const Label& label, std::string& wide) {
  if (label.wide_text == nullptr) return {label.text, label.payload, label.value};
  wide = Narrow(label.wide_text);
  return {wide, label.payload, label.value};
}

[[gnu::always_inline]] inline void Describe(Range& range, const ThreadRecorder& owner,
                                            Handle domain, const Label& label) {
  std::string wide;
  range.Describe(owner, domain, Narrowed(label, wide));
}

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
    Describe(mark, thread, domain, label);
    mark.Record(thread, ActivityKind::kMark);
  });
}

void NameThread(uint32_t thread, const Label& label) noexcept {
  ThreadRecorder::With([&](ThreadRecorder& caller) {
    Range named;
    Describe(named, caller, nullptr, label);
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
    Describe(range, thread, domain, label);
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
  const ErrnoGuard errno_guard;
  try {
    std::string wide;
    return StartRange(domain, Narrowed(label, wide));
  } catch (const std::bad_alloc&) {
    ThreadRecorder::CountLoss();
    return 0;
  }
}

}  // namespace libprof::nvtx
