#include "collector/proc_stat.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <span>

#include "collector/clock.h"

namespace libprof {
namespace {

// Reads one word into each of `numbers`, and leaves it 0 if the word is no unsigned number. Returns
// false if the words run out.
bool ReadNumbers(std::string_view words, std::span<uint64_t> numbers) {
  for (uint64_t& number : numbers) {
    if (words.empty()) return false;
    std::from_chars(words.data(), words.data() + words.size(), number);
    words.remove_prefix(std::min(words.find(' '), words.size() - 1) + 1);
  }
  return true;
}

}  // namespace

std::optional<ProcStat> ParseProcStat(std::string_view text) noexcept {
  constexpr size_t kStateField = 3;
  constexpr uint64_t kForkedWithNoExec = 0x40;  // PF_FORKNOEXEC.
  // The second field is the program's name in brackets, which may itself hold spaces and brackets.
  const size_t name_end = text.rfind(") ");
  if (name_end == std::string_view::npos) return std::nullopt;
  text.remove_prefix(name_end + 2);
  std::array<uint64_t, 23> fields{};  // By their numbers in proc(5).
  if (!ReadNumbers(text, std::span(fields).subspan(kStateField))) return std::nullopt;
  return ProcStat{.state = text.front(),
                  .parent = static_cast<pid_t>(fields[4]),
                  .is_forked = (fields[9] & kForkedWithNoExec) != 0,
                  .minor_faults = fields[10],
                  .reaped_minor_faults = fields[11],
                  .major_faults = fields[12],
                  .reaped_major_faults = fields[13],
                  .cpu_ns = (fields[14] + fields[15]) * KernelTickNs(),
                  .reaped_cpu_ns = (fields[16] + fields[17]) * KernelTickNs(),
                  .threads = fields[20],
                  .start_ticks = fields[22]};
}

uint64_t KernelTickNs() noexcept {
  return kNsPerSecond / static_cast<uint64_t>(sysconf(_SC_CLK_TCK));
}

std::optional<ProcStatm> ParseProcStatm(std::string_view text) noexcept {
  std::array<uint64_t, 3> pages{};
  if (!ReadNumbers(text, pages)) return std::nullopt;
  const auto page_bytes = static_cast<uint64_t>(getpagesize());
  return ProcStatm{pages[0] * page_bytes, pages[1] * page_bytes, pages[2] * page_bytes};
}

}  // namespace libprof
