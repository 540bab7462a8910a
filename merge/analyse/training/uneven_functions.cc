#include "merge/analyse/training/uneven_functions.h"

#include "merge/analyse/uneven.h"

namespace libprof {
namespace {

// The innermost frame of the user's own files, unless it has called the framework.
std::optional<Catalog::ScriptLine> OwnLineOf(uint32_t stack, const Catalog& catalog) {
  const auto has = [](const std::string& path, std::initializer_list<std::string_view> parts) {
    return std::ranges::any_of(
        parts, [&](std::string_view part) { return path.find(part) != std::string::npos; });
  };
  const Catalog::Stack& own = catalog.stacks()[stack];
  for (const Catalog::Address& address : own.addresses) {
    const bool is_script = address.module == Catalog::Address::kInScript;
    const std::string& path = is_script ? catalog.text(own.script[address.offset].file)
                                        : catalog.module(address.module).path;
    if (has(path, {"/jax/", "/jaxlib/", "/jax_plugins/", "/torch/", "/libtorch"})) break;
    if (is_script && !path.starts_with('<') && !has(path, {"/lib/python3", "-packages/"}))
      return own.script[address.offset];
  }
  return std::nullopt;
}

std::map<uint32_t, int64_t> TimesOfStacks(const Dependencies& found, uint32_t rank,
                                          uint32_t track) {
  std::map<uint32_t, int64_t> times_ns;
  for (const TrackSample& sample : found.by_track[track].samples.Forwards()) {
    if (sample.role == ThreadRole::kMain && sample.at_ns >= found.tracks[track].begin_ns &&
        found.scope.Analysed(rank).Has(sample.at_ns))
      AddTime(times_ns[sample.stack], sample.weight_ns);
  }
  return times_ns;
}

using LineTimes = std::map<Catalog::ScriptLine, std::map<uint32_t, int64_t>>;  // By rank.

// The one at which those ranks spend the most beyond the mean rank.
Catalog::ScriptLine MostUneven(const LineTimes& lines, const Catalog::ScriptLine& function,
                               const std::vector<uint32_t>& slow, size_t ranks) {
  std::pair<double, Catalog::ScriptLine> most{0, function};
  for (auto line = lines.lower_bound(function);
       line != lines.end() && line->first.function == function.function &&
       line->first.file == function.file;
       ++line) {
    double extra_ns = 0;
    for (const auto& [rank, ns] : line->second) {
      const double share =
          std::ranges::binary_search(slow, rank) ? 1 / static_cast<double>(slow.size()) : 0;
      extra_ns += static_cast<double>(ns) * (share - 1 / static_cast<double>(ranks));
    }
    most = std::max(most, std::pair(extra_ns, line->first));
  }
  return most.second;
}

}  // namespace

std::vector<UnevenRange> FindUnevenFunctions(const Job& job, const Dependencies& found) {
  const Run& run = job.run;
  if (!run.HasFramework()) return {};
  LineTimes lines;
  std::map<uint32_t, int64_t> sampled;  // Each rank that has samples, with no time.
  job.ReduceShards(
      [&](uint32_t shard) {
        std::map<uint32_t, std::map<uint32_t, int64_t>> own;  // By rank, and by stack.
        for (const uint32_t rank : job.sharding.ranks[shard]) {
          const std::optional<uint32_t> main = found.tracks.Main(rank);
          if (!main || !found.scope.Shows(rank) || run.ranks[rank].child_of) continue;
          if (auto times = TimesOfStacks(found, rank, *main); !times.empty())
            own[rank] = std::move(times);
        }
        return own;
      },
      [&](const std::map<uint32_t, std::map<uint32_t, int64_t>>& own) {
        for (const auto& [rank, stacks] : own) {
          sampled[rank] = 0;
          for (const auto& [stack, ns] : stacks) {
            if (const auto line = OwnLineOf(stack, run.catalog)) AddTime(lines[*line][rank], ns);
          }
        }
      });
  LineTimes functions;  // At line 0.
  for (const auto& [line, by_rank] : lines) {
    auto& times = functions.try_emplace({line.function, line.file, 0}, sampled).first->second;
    for (const auto& [rank, ns] : by_rank) AddTime(times[rank], ns);
  }
  std::vector<UnevenRange> uneven;
  for (const auto& [function, by_rank] : functions) {
    std::optional<UnevenRange> own = FindUneven(by_rank);
    if (!own) continue;
    const Catalog::ScriptLine line = MostUneven(lines, function, own->ranks, sampled.size());
    own->name = run.catalog.text(line.function);
    own->source = {own->name, run.catalog.text(line.file), line.line};
    uneven.push_back(std::move(*own));
  }
  return uneven;
}

}  // namespace libprof
