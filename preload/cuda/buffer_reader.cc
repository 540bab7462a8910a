#include "preload/cuda/buffer_reader.h"

#include <cstring>

#include "collector/clock.h"
#include "collector/own_memory.h"

namespace libprof::cuda {
namespace {

abi::Times TimesIn(const abi::Kind* record) {
  abi::Times times;
  abi::WithRecord(record, [&](const auto& own) { times = abi::TimesOf(own); });
  return times;
}

size_t OffsetIn(const void* buffer, const abi::Kind* record) {
  return static_cast<size_t>(reinterpret_cast<const char*>(record) -
                             static_cast<const char*>(buffer));
}

// As far as it is mapped: another client of CUPTI's may have been handed a buffer, and freed it.
size_t CopySafely(const void* from, void* to, size_t bytes) {
  return ReadOwnMemory(reinterpret_cast<uintptr_t>(from), to, bytes);
}

}  // namespace

template <typename Visit>
void BufferReader::Read(const Loan& loan, Visit visit) {
  const auto early = read_early_.extract(loan.buffer);
  if (loan.valid_bytes == 0) return;
  clock_.Measure();
  abi::Kind* record = nullptr;
  int result = abi::kSuccess;
  while ((result = cupti_.next_record(loan.buffer, loan.valid_bytes, &record)) == abi::kSuccess) {
    const auto taken = early && loan.is_read ? early.mapped().extract(OffsetIn(loan.buffer, record))
                                             : TimesByOffset::node_type();
    if (!taken) {
      visit(record);
    } else if (taken.mapped() != TimesIn(record)) {
      reads_early_ = false;
      status_.flaws.emplace("CUPTI changed the times of some records after they had been read");
    }
  }
  // At a record that was never completed. What follows it cannot be found, or counted.
  if (result != abi::kMaxLimitReached) ++status_.untimed;
}

void BufferReader::Drain() {
  while (const std::optional<Loan> loan = queue_.Take()) {
    Read(*loan, [this](const abi::Kind* record) { translator_.Translate(record); });
    queue_.Recycle(*loan);
  }
}

// What has ended comes first, since it tells which of the rest can still end.
void BufferReader::DrainForced() {
  std::vector<Loan> loans;
  std::vector<std::pair<const abi::Kind*, uint64_t>> untimed;
  while (const std::optional<Loan> loan = queue_.Take()) {
    Read(loans.emplace_back(*loan), [&](const abi::Kind* record) {
      if (TimesIn(record).end != 0) return translator_.Translate(record);
      untimed.emplace_back(record, loan->lent_ns);
    });
  }
  for (const auto& [record, lent_ns] : untimed) {
    if (!translator_.AddUnfinished(record, lent_ns)) translator_.Translate(record);
  }
  for (const Loan& loan : loans) queue_.Recycle(loan);
}

const char* BufferReader::CopyOfName(const char* name) {
  const auto [entry, added] = names_.try_emplace(name);
  if (added) {
    // One byte past the limit, by which the recorder knows that it was cut.
    std::array<char, kMaxActivityTextBytes + 1> text;
    entry->second.assign(text.data(),
                         strnlen(text.data(), CopySafely(name, text.data(), text.size())));
  }
  return entry->second.c_str();
}

void BufferReader::ReadEarly(const Loan& loan, std::vector<std::vector<uint64_t>>& copies,
                             std::vector<std::pair<const abi::Kind*, uint64_t>>& untimed) {
  // Zeros follow, in case the last record is cut short.
  const size_t words = (loan.bytes + sizeof(abi::Kernel)) / sizeof(uint64_t);
  std::vector<uint64_t> first(words);
  auto* const earlier = reinterpret_cast<uint8_t*>(first.data());
  auto* const later = reinterpret_cast<uint8_t*>(copies.emplace_back(words).data());
  const size_t bytes = CopySafely(loan.buffer, earlier, loan.bytes);
  if (bytes != loan.bytes || CopySafely(loan.buffer, later, bytes) != bytes) return;
  clock_.Measure();
  TimesByOffset& taken = read_early_[loan.buffer];
  for (abi::Kind* seen = nullptr; cupti_.next_record(earlier, bytes, &seen) == abi::kSuccess;) {
    const size_t offset = OffsetIn(earlier, seen);
    auto* const record = reinterpret_cast<abi::Kind*>(later + offset);
    if (*record != *seen) break;
    if (taken.contains(offset)) continue;
    if (*record == abi::Kind::kConcurrentKernel) {
      const char*& name = reinterpret_cast<abi::Kernel*>(record)->name;
      name = CopyOfName(name);
    }
    const abi::Times times = TimesIn(record);
    const std::optional<CuptiClock::Span> span = clock_.Place(times);
    if (span && span->End() <= clock_.measured_ns() && times == TimesIn(seen)) {
      taken.emplace(offset, times);
      translator_.Translate(record);
    } else {
      untimed.emplace_back(record, loan.lent_ns);
    }
  }
}

void BufferReader::ReadOverdue() {
  constexpr uint64_t kOverdueNs = 50'000'000;
  // The oldest hold what runs next. Much more is held only behind very large graphs.
  constexpr size_t kMaxCopiedBytes = size_t{16} << 20;
  if (!reads_early_) return;
  std::vector<std::vector<uint64_t>> copies;
  std::vector<std::pair<const abi::Kind*, uint64_t>> untimed;
  size_t copied_bytes = 0;
  for (const Loan& loan : queue_.ReadEarly(Clock::MonotonicNs() - kOverdueNs)) {
    if ((copied_bytes += loan.bytes) <= kMaxCopiedBytes) ReadEarly(loan, copies, untimed);
  }
  for (const auto& [record, lent_ns] : untimed) translator_.AddUnfinished(record, lent_ns);
  names_.clear();
}

}  // namespace libprof::cuda
