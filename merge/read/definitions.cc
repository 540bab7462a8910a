#include "merge/read/definitions.h"

#include <set>

#include "merge/read/stack_reader.h"
#include "proto/training.h"

namespace libprof {
namespace {

// With the ids of its task's own catalog.
struct RankDefinitions {
  std::set<uint32_t> sites;
  std::set<uint32_t> work_names;
  std::set<uint32_t> range_names;
  std::vector<uint32_t> open_sites;  // By thread.
  std::vector<Tracks::Key> tracks;   // Of its activities, in the order that they first appear.
};
LIBPROF_PACK(RankDefinitions, sites, work_names, range_names, open_sites, tracks)

struct LoadedModule {
  uint32_t id = 0;  // The Catalog's.
  uint64_t load_bias = 0;
  uint64_t begin_address = 0;
};
using ModulesByEnd = std::map<uint64_t, LoadedModule>;

// A wait is counted under the name of what it waits for.
Catalog::Site SiteOf(std::string function, uint32_t stack, ReadContext& context) {
  const bool awaits = function.ends_with(kAwaitSuffix);
  if (awaits) function.resize(function.size() - kAwaitSuffix.size());
  return {.function = context.IdOfFunction(function), .stack = stack, .awaits = awaits};
}

bool RunsScript(const ProcessInfo& process, const Tracks::Key& key) {
  return !process.framework.empty() && !process.UsesMpi() && key == Tracks::Key{.id = process.pid};
}

// A buffer's header has only the address and the function's name.
uint32_t SiteOfOpenCall(const ProcessInfo& process, const ThreadTrace& thread,
                        const ModulesByEnd& modules, ReadContext& context) {
  const OpenCall& open = *thread.open_call;
  Catalog::Address address{context.IdOf(Catalog::Module{.process_id = process.id}),
                           open.return_address};
  const auto module = modules.upper_bound(open.return_address);
  if (module != modules.end() && open.return_address >= module->second.begin_address) {
    address = {module->second.id, open.return_address - module->second.load_bias};
  }
  const auto unpadded = [](const auto& text) {
    return std::string(text.begin(), std::ranges::find(text, '\0'));
  };
  Catalog::Stack stack{{address}};
  if (thread.pending && thread.pending->script.line != 0) {
    const OpenLine& script = thread.pending->script;
    stack.script.push_back({context.IdOfText(unpadded(script.function)),
                            context.IdOfText(unpadded(script.file)), script.line});
  }
  return context.IdOf(SiteOf(unpadded(open.function), context.IdOf(stack), context));
}

void DefineThread(const RankTrace& rank, const ThreadTrace& thread, ReadContext& context,
                  RankDefinitions& found) {
  ModulesByEnd modules;
  ChunkDefinitions definitions;
  for (const ChunkEntry& entry : thread.chunks) {
    context.NoteRead(entry.frame.bytes);
    try {
      const auto chunk = ReadMessage<pb::Chunk>(rank.path, entry.frame);
      definitions.Read(chunk, rank.process, context);
      found.sites.insert(definitions.sites.begin(), definitions.sites.end());
      if (!thread.open_call) continue;
      for (const pb::Module& module : chunk.modules()) {
        modules[module.end_address()] = {
            context.IdOf(Catalog::Module{module.path(), module.build_id()}), module.load_bias(),
            module.begin_address()};
      }
    } catch (const DecodeError&) {
      continue;
    }
  }
  const bool needs_site = thread.open_call && !thread.open_shape;
  found.sites.insert(found.open_sites.emplace_back(
      needs_site ? SiteOfOpenCall(rank.process, thread, modules, context) : 0));
}

void DefineActivities(const RankTrace& rank, ReadContext& context, RankDefinitions& found) {
  std::set<Tracks::Key> known;
  const auto add_track = [&](const Tracks::Key& key) {
    if (known.insert(key).second) found.tracks.push_back(key);
  };
  ActivityReader reader(rank, context);
  for (RunActivity activity; reader.Next(activity);) {
    const ActivityShape::Numbers& shape = activity.shape;
    if (activity.IsWork()) {
      add_track({shape.device, shape.stream});
      found.work_names.insert(NameOfLocation(activity, context));
    }
    if (shape.kind == ActivityKind::kRange) found.range_names.insert(activity.name);
    if (shape.kind == ActivityKind::kRange || activity.IsCall()) add_track({.id = shape.thread});
  }
  ActivityReader samples(rank, context, ActivityReader::Part::kSamples);
  for (RunActivity sample; samples.Next(sample);) {
    if (rank.threads.empty()) add_track({.id = rank.process.pid});
  }
}

RankDefinitions DefineRank(const RankTrace& rank, ReadContext& context) {
  RankDefinitions found;
  for (const ThreadTrace& thread : rank.threads) DefineThread(rank, thread, context, found);
  for (const auto& [handle, known] : rank.communicators) {
    context.IdOf(Catalog::Communicator{
        .key = known.key, .size = known.size + known.remote_size, .inter = known.remote_size != 0});
  }
  DefineActivities(rank, context, found);
  for (const auto& [key, total] : rank.dropped ? rank.dropped->totals : Totals()) {
    if (key.kind != ActivityKind::kNone) ActivityOfDropped(key, context);
  }
  for (const auto& [site, total] : DroppedCalls(rank, context)) found.sites.insert(site);
  found.sites.erase(0);
  return found;
}

std::vector<uint32_t> Translated(const std::set<uint32_t>& own, const std::vector<uint32_t>& ids) {
  std::vector<uint32_t> list(own.size());
  std::ranges::transform(own, list.begin(), [&](uint32_t id) { return ids[id]; });
  std::ranges::sort(list);
  return list;
}

}  // namespace

void ChunkDefinitions::Read(const pb::Chunk& chunk, const ProcessInfo& process,
                            ReadContext& context) {
  const StackReader stacks(chunk.modules(), process, context);
  sites.assign(static_cast<size_t>(chunk.sites_size()) + 1, 0);
  for (const pb::Site& site : chunk.sites()) {
    if (site.id() >= sites.size()) throw DecodeError("a site is malformed");
    Catalog::Site own = SiteOf(site.function(), stacks.StackOf(site), context);
    own.device_memory = site.device_memory();
    if (!site.datatype().empty()) own.datatype = context.IdOfText(site.datatype());
    sites[site.id()] = context.IdOf(own);
  }
  communicators.clear();
  for (const pb::Communicator& communicator : chunk.communicators()) {
    communicators[communicator.id()] =
        context.IdOf(Catalog::Communicator{.key = communicator.key(),
                                           .size = communicator.size() + communicator.remote_size(),
                                           .origin = communicator.origin(),
                                           .name = communicator.name(),
                                           .renamings = communicator.renamings(),
                                           .kind = static_cast<ObjectKind>(communicator.kind()),
                                           .inter = communicator.remote_size() != 0});
  }
}

// A total whose site cannot be read still counts for its function.
std::vector<std::pair<uint32_t, Total>> DroppedCalls(const RankTrace& rank, ReadContext& context) {
  std::vector<std::pair<uint32_t, Total>> calls;
  if (!rank.dropped || rank.dropped->calls == 0) return calls;
  pb::ModuleList list;
  if (!Parse(rank.dropped->modules, list)) list.Clear();
  const StackReader stacks(list.modules(), rank.process, context);
  const auto stack_of = [&](const std::string& detail) -> uint32_t {
    pb::Site site;
    try {
      return !detail.empty() && Parse(detail, site) ? stacks.StackOf(site) : 0;
    } catch (const DecodeError&) {
      return 0;
    }
  };
  for (const auto& [key, total] : rank.dropped->totals) {
    if (key.kind != ActivityKind::kNone) continue;
    Catalog::Site site = SiteOf(key.name, stack_of(key.detail), context);
    site.device_memory = key.special_memory;
    calls.emplace_back(context.IdOf(site), total);
  }
  return calls;
}

RunActivity ActivityOfDropped(const TotalKey& key, ReadContext& context) {
  return {
      .shape = {.kind = key.kind,
                .variant = key.variant,
                .from_memory = key.special_memory ? MemoryKind::kPageable : MemoryKind::kUnknown},
      .name = key.kind == ActivityKind::kKernel ? context.IdOfSymbol(key.name)
                                                : context.IdOfText(key.name),
      .detail = context.IdOfText(key.detail)};
}

uint32_t NameOfLocation(const RunActivity& work, ReadContext& context) {
  if (work.shape.kind == ActivityKind::kCopy) return context.IdOfText("(copy)");
  if (work.shape.kind == ActivityKind::kSet) return context.IdOfText("(memset)");
  return work.shape.kind == ActivityKind::kGraph ? context.IdOfText("(graph)") : work.name;
}

// Each task fills a catalog of its own. Those are merged in order, so that an id tells where in the
// run its value first appears.
void ReadDefinitions(Run& run, Executor& executor) {
  constexpr size_t kMaxTasks = 64;
  const size_t ranks = run.ranks.size();
  const size_t tasks = std::min(ranks, kMaxTasks);
  const auto define = [&](size_t task) {
    Catalog catalog;
    ReadContext context = ReadContext::Filling(catalog, &executor.progress());
    std::vector<RankDefinitions> found;
    for (size_t at = task * ranks / tasks; at < (task + 1) * ranks / tasks; ++at)
      found.push_back(DefineRank(run.ranks[at], context));
    return std::pair(catalog.Export(), std::move(found));
  };

  run.tracks = Tracks(ranks);
  for (uint32_t rank = 0; rank < ranks; ++rank) {
    const std::vector<ThreadTrace>& threads = run.ranks[rank].threads;
    for (uint32_t thread = 0; thread < threads.size(); ++thread) {
      const Tracks::Key key{.id = threads[thread].os_thread_id};
      run.tracks.Add(rank, key, thread, RunsScript(run.ranks[rank].process, key));
    }
  }
  uint32_t index = 0;
  executor.Begin("indexing", run.ChunkBytes() + run.ActivityBytes() + run.SampleBytes());
  executor.Reduce(executor.Split(tasks), define, [&](auto share) {
    const Catalog::Translation ids = run.catalog.Absorb(std::move(share.first));
    for (const RankDefinitions& own : share.second) {
      RankTrace& rank = run.ranks[index];
      rank.sites = Translated(own.sites, ids.sites);
      rank.work_names = Translated(own.work_names, ids.texts);
      rank.range_names = Translated(own.range_names, ids.texts);
      for (size_t thread = 0; thread < own.open_sites.size(); ++thread)
        rank.threads[thread].open_site = ids.sites[own.open_sites[thread]];
      for (const Tracks::Key& key : own.tracks)
        run.tracks.Add(index, key, std::nullopt, RunsScript(rank.process, key));
      ++index;
    }
  });
  executor.ShareRun(run);
}

}  // namespace libprof
