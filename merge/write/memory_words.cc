#include <fmt/format.h>

#include "merge/base/words.h"
#include "merge/write/finding_words.h"
#include "merge/write/memory.h"

namespace libprof {
namespace {

using OutOfMemory = RankMemory::OutOfMemory;

std::string Roughly(double seconds) {
  if (seconds < 100) return fmt::format("{:.0f} s", seconds);
  if (seconds < 6000) return fmt::format("{:.0f} minutes", seconds / 60);
  return seconds < 48 * 3600 ? fmt::format("{:.0f} hours", seconds / 3600)
                             : fmt::format("{:.0f} days", seconds / 86400);
}

class Teller {
 public:
  Teller(const Run& run, const Memory& memory) : run_(run), memory_(memory) {}

  // A launcher ends all ranks once one has died, so of those that share a limit it names the
  // largest.
  void TellOutOfMemory() {
    for (const Memory::Host& host : memory_.hosts) {
      const uint32_t index = std::ranges::max(host.ranks, {}, [&](uint32_t at) {
        return std::pair(memory_.ranks[at].out_of_memory, memory_.ranks[at].last.back().resident);
      });
      const RankMemory& rank = memory_.ranks[index];
      if (rank.out_of_memory == OutOfMemory::kNo || !rank.at_end) continue;
      constexpr auto kVerbs = std::to_array<std::string_view>(
          {"", "may have run", "probably ran", "was killed when its cgroup ran"});
      Add("out_of_memory", {index},
          fmt::format("{} out of memory on {}. At its last reading it held {}, and {} of {} of {} "
                      "was in use.",
                      kVerbs.at(static_cast<size_t>(rank.out_of_memory)), host.name,
                      Size(rank.last.back().resident), Size(rank.at_end->used),
                      WordsFor(rank.at_end->limit), Size(rank.at_end->most)));
    }
  }

  void TellLeaks() {
    std::vector<uint32_t> leaking;
    for (uint32_t index = 0; index < memory_.ranks.size(); ++index) {
      if (memory_.ranks[index].growth.is_leak) leaking.push_back(index);
    }
    if (leaking.empty()) return;
    const RankMemory& worst = memory_.ranks[std::ranges::max(
        leaking, {}, [&](uint32_t at) { return memory_.ranks[at].growth.bytes_per_s; })];
    const double rate = worst.growth.bytes_per_s;
    std::string text =
        fmt::format("{} growing after the warm-up, by {}{} {}.",
                    leaking.size() == 1 ? "keeps" : "keep", leaking.size() == 1 ? "" : "up to ",
                    Size(static_cast<uint64_t>(rate < 1024 ? rate * 3600 : rate)),
                    rate < 1024 ? "an hour" : "a second");
    if (worst.seconds_left && worst.at_end && worst.out_of_memory == OutOfMemory::kNo) {
      text += fmt::format(" At that rate {} of {} is reached {} after the last reading.",
                          WordsFor(worst.at_end->limit), Size(worst.at_end->most),
                          Roughly(*worst.seconds_left));
    }
    Add("leak", leaking, text);
  }

  void Advise() {
    if (!memory_.heavy.empty()) {
      Add("imbalance", memory_.heavy,
          fmt::format(
              "{} {}, where the median rank peaks at {}. Look for data that is gathered there, or "
              "divided unevenly.",
              memory_.heavy.size() == 1 ? "peaks at" : "peak at up to",
              Size(memory_.ranks[memory_.measured.front()].peak), Size(memory_.median_peak)));
    }
    if (memory_.crowded.empty()) return;
    const RankMemory& rank = memory_.ranks[memory_.crowded.front()];
    Add("oversubscribed", memory_.crowded,
        fmt::format("got only {:.0f}% of a core, and had to give way {:.0f} times a second. Check "
                    "the binding, "
                    "and that ranks times threads do not exceed the cores.",
                    100 * rank.Cores(), rank.PerSecond(rank.counted.preemptions)));
  }

  std::vector<MemoryFinding> Take() { return std::move(findings_); }

 private:
  void Add(std::string_view kind, const std::vector<uint32_t>& indices, const std::string& rest) {
    const std::vector<uint32_t> ranks = RanksAt(run_, indices);
    findings_.push_back({kind, ranks, "R" + Ranks(ranks).substr(1) + " " + rest});
  }

  const Run& run_;
  const Memory& memory_;
  std::vector<MemoryFinding> findings_;
};

}  // namespace

std::string_view WordsFor(Pressure::Limit limit) {
  constexpr auto kWords = std::to_array<std::string_view>(
      {"the cgroup's limit", "the host's memory", "the `ulimit -v`"});
  return kWords.at(static_cast<size_t>(limit));
}

std::string_view NameOf(Pressure::Limit limit) {
  constexpr auto kNames = std::to_array<std::string_view>({"cgroup", "host", "address_space"});
  return kNames.at(static_cast<size_t>(limit));
}

std::vector<MemoryFinding> MemoryFindings(const Run& run, const Memory& memory) {
  Teller teller(run, memory);
  teller.TellOutOfMemory();
  teller.TellLeaks();
  teller.Advise();
  return teller.Take();
}

}  // namespace libprof
