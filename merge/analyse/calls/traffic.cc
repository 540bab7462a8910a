#include "merge/analyse/calls/traffic.h"

#include <bit>
#include <utility>

#include "merge/model/names.h"

namespace libprof {

inline Tally& TrafficCounter::SizesOf(uint32_t function, uint64_t min_bytes, uint64_t max_bytes) {
  const auto bits = static_cast<size_t>(std::bit_width(min_bytes));
  if (function >= counts_.sizes.size()) counts_.sizes.resize(function + 1);
  if (bits >= counts_.sizes[function].size()) counts_.sizes[function].resize(bits + 1);
  DataMoved::Sizes& sizes = counts_.sizes[function][bits];
  sizes.min_bytes = sizes.count != 0 ? std::min(sizes.min_bytes, min_bytes) : min_bytes;
  sizes.max_bytes = std::max(sizes.max_bytes, max_bytes);
  return sizes;
}

void TrafficCounter::Merge(const Counts& other) {
  for (uint32_t function = 0; function < other.sizes.size(); ++function) {
    for (const DataMoved::Sizes& sizes : other.sizes[function]) {
      if (sizes.count != 0) SizesOf(function, sizes.min_bytes, sizes.max_bytes).Add(sizes);
    }
  }
  for (const auto& [key, tally] : other.accesses) counts_.accesses[key].Add(tally);
  for (const auto& [ranks, tally] : other.pairs) counts_.pairs[ranks].Add(tally);
  for (const auto& [key, tally] : other.group_calls) counts_.group_calls[key].Add(tally);
}

uint64_t TrafficCounter::Add(uint32_t rank, const Slice& slice, int64_t ns) {
  if (has_framework_ && slice.kind == EventKind::kCall) {
    const Shape& own = slice.shape();
    if (own.communicator != 0 && catalog_.InfoAt(own.site).is_of_torch)
      counts_.group_calls[{own.site, own.communicator}].Add(0,
                                                            own.bytes != kNoBytes ? own.bytes : 0);
  }
  uint64_t bytes = 0;
  for (const Operation& operation : slice.operations) {
    const Shape& shape = *operation.shape;
    if (shape.bytes == kNoBytes || operation.stage >= Operation::Stage::kCompleted ||
        shape.peer == kNullPeer) {
      continue;
    }
    if (shape.action == Action::kWrite || shape.action == Action::kRead) {
      AddAccess(rank, shape, std::exchange(ns, 0));
    } else if (shape.action == Action::kSend || shape.action == Action::kCollective) {
      SizesOf(catalog_.site(shape.site).function, shape.bytes, shape.bytes)
          .Add(std::exchange(ns, 0), shape.bytes);
    } else {
      continue;
    }
    bytes += shape.bytes;
  }
  return bytes;
}

void TrafficCounter::AddAccess(uint32_t rank, const Shape& shape, int64_t ns) {
  const bool of_file = catalog_.communicator(shape.communicator).kind == ObjectKind::kFile;
  counts_
      .accesses[{catalog_.site(shape.site).function, of_file ? shape.communicator : 0,
                 shape.action == Action::kWrite}]
      .Add(ns, shape.bytes);
  if (!of_file && shape.peer >= 0) {
    counts_.pairs[{run_.ranks[rank].process.rank, shape.peer}].Add(ns, shape.bytes);
  }
}

DataMoved TrafficCounter::Finish() const {
  DataMoved traffic;
  for (size_t function = 0; function < counts_.sizes.size(); ++function) {
    for (const DataMoved::Sizes& sizes : counts_.sizes[function]) {
      if (sizes.count == 0 ||
          InfoOf(catalog_.functions()[function]).collective == CollectiveKind::kBarrier)
        continue;
      traffic.sizes.push_back(sizes);
      traffic.sizes.back().name = catalog_.functions()[function];
    }
  }
  // Each opening of a file is an object of its own.
  std::map<std::tuple<uint32_t, std::string, bool>, DataMoved::Access> files;
  for (const auto& [key, tally] : counts_.accesses) {
    const auto& [function, file, writes] = key;
    const DataMoved::Access access{tally, catalog_.functions()[function],
                                   catalog_.communicator(file).name, writes};
    if (file == 0) {
      traffic.one_sided.push_back(access);
    } else if (const auto [entry, added] =
                   files.try_emplace({function, access.file, writes}, access);
               !added) {
      entry->second.Add(tally);
    }
  }
  for (const auto& [key, access] : files) traffic.io.push_back(access);
  for (const auto& [ranks, tally] : counts_.pairs) {
    traffic.one_sided_pairs.push_back({tally, ranks.first, ranks.second});
  }
  // Sites of one line differ in their callers.
  std::map<std::tuple<uint32_t, uint32_t, uint32_t, Catalog::ScriptLine>, size_t> by_line;
  for (const auto& [key, tally] : counts_.group_calls) {
    const Catalog::Site& site = catalog_.site(key.first);
    const Catalog::Communicator& group = catalog_.communicator(key.second);
    const std::vector<Catalog::ScriptLine>& script = catalog_.stacks()[site.stack].script;
    const Catalog::ScriptLine line = script.empty() ? Catalog::ScriptLine() : script.front();
    const auto [entry, added] = by_line.try_emplace(
        {site.function, key.second, site.datatype, line}, traffic.group_calls.size());
    if (added) {
      traffic.group_calls.push_back(
          {{},
           catalog_.FunctionAt(key.first),
           NameOf(group),
           group.size,
           catalog_.text(site.datatype),
           {catalog_.text(line.function), catalog_.text(line.file), line.line}});
    }
    traffic.group_calls[entry->second].Add(tally);
  }
  const auto sort = [](auto& list) {
    std::ranges::stable_sort(list, std::greater(), &Tally::bytes);
  };
  // So that ties do not go by the Catalog's order.
  std::ranges::stable_sort(traffic.sizes, {}, &DataMoved::Sizes::name);
  for (std::vector<DataMoved::Access>* list : {&traffic.io, &traffic.one_sided})
    std::ranges::stable_sort(*list, {}, &DataMoved::Access::name);
  sort(traffic.group_calls);
  sort(traffic.sizes);
  sort(traffic.io);
  sort(traffic.one_sided);
  sort(traffic.one_sided_pairs);
  return traffic;
}

}  // namespace libprof
