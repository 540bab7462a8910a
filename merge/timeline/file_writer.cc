#include "merge/timeline/file_writer.h"

#include <fmt/format.h>

#include "merge/base/formatter.h"

namespace libprof {
namespace {

struct WrittenPart {
  bool fits = false;
  uint64_t folded = 0;
  uint64_t arrows = 0;
  std::vector<WrittenPlane> planes;  // The host's first.
};
LIBPROF_PACK(WrittenPart, fits, folded, arrows, planes)

template <typename Write>
WrittenPart WritePart(TimelineSink& sink, uint32_t index, Detail detail, Write write) {
  if (sink.slices > sink.max_slices) return {};
  try {
    TimelinePart part(sink, index);
    write(detail, part);
    return {true, detail.folded, detail.arrows, part.Finish()};
  } catch (const TimelineTooLarge&) {
    return {};
  }
}

template <typename Part, typename Visit>
void ForEachExtent(Part& part, Visit visit) {
  for (auto& plane : part.planes) {
    for (auto& row : plane.rows) std::ranges::for_each(row.extents, visit);
  }
}

// Brings the other processes' rows to the leader's disk, some megabytes at a time. The file's
// folder may be one that only the leader can reach.
void FetchRows(const Job& job, Scratch& scratch, const std::vector<Scratch::Extent>& own,
               std::vector<WrittenPart>& parts) {
  constexpr size_t kRoundBytes = size_t{32} << 20;
  Processes& processes = job.executor.processes();
  std::vector<std::deque<Scratch::Extent*>> expected(processes.size());
  for (uint32_t shard = job.sharding.shards.bounds[1]; shard < parts.size(); ++shard)
    ForEachExtent(parts[shard], [&](Scratch::Extent& extent) {
      expected[job.sharding.shards.ProcessOf(shard)].push_back(&extent);
    });
  for (size_t next = 0;;) {
    std::vector<std::string> buffers(processes.size());
    for (std::string& out = buffers[0];
         !job.executor.leads() && next < own.size() && out.size() < kRoundBytes / processes.size();
         ++next) {
      out.resize(out.size() + own[next].bytes);
      scratch.Read(own[next], &out[out.size() - own[next].bytes]);
    }
    if (!processes.Exchange(buffers)) return;
    for (size_t from = 0; from < buffers.size(); ++from) {
      for (std::string_view rest = buffers[from]; !rest.empty(); expected[from].pop_front()) {
        Scratch::Extent& extent = *expected[from].front();
        extent = scratch.Append(rest.substr(0, extent.bytes));
        rest.remove_prefix(extent.bytes);
      }
    }
  }
}

FilePlan MakePlan(const TimelineSource& source, const FileRequest& request,
                  std::vector<std::string>& warnings) {
  if (!source.MarksSteps()) return {request.ranks};
  std::set<uint32_t> gpus;
  for (const uint32_t rank : request.ranks) {
    for (const auto& [ordinal, device] : source.job.run.ranks[rank].activities.devices)
      gpus.insert(device);
  }
  // Each plane has them all.
  const uint64_t room =
      request.detail.RoomForExtras(request.detail.max_events) / (gpus.size() + 1) + 1;
  return {request.ranks, StepsToShow(source.results.sequences, source.selection,
                                     std::min(request.format.limits().steps, room),
                                     request.format.viewer(), warnings)};
}

void LeaveOutDevices(std::vector<WrittenPlane>& planes, size_t most, WrittenFile& written) {
  size_t devices = 0;
  std::erase_if(planes, [&](const WrittenPlane& plane) {
    return plane.kind == WrittenPlane::Kind::kDevice && ++devices > most;
  });
  written.devices = std::min(devices, most);
  if (devices <= most) return;
  written.warnings.push_back(fmt::format(
      "XProf shows at most {} GPUs, so the timeline lacks {} more. Choose others with --ranks.",
      most, Count(devices - most)));
}

WrittenFile Assemble(const FileRequest& request, std::vector<WrittenPart> parts,
                     const Scratch& scratch, WrittenFile written) {
  std::vector<WrittenPlane> host;
  std::vector<WrittenPlane> others;
  for (WrittenPart& part : parts) {
    if (!part.fits) return {};
    written.folded += part.folded;
    written.arrows += part.arrows;
    for (const WrittenRow& row : part.planes.front().rows)
      written.has_allocations = written.has_allocations || row.kind == RowKind::kAllocations;
    host.push_back(std::move(part.planes.front()));
    std::move(part.planes.begin() + 1, part.planes.end(), std::back_inserter(others));
  }
  std::ranges::stable_sort(others, {}, &WrittenPlane::order);
  LeaveOutDevices(others, request.format.limits().devices, written);
  for (const std::vector<WrittenPlane>* planes : {&host, &others}) {
    for (const WrittenPlane& plane : *planes) written.events += plane.Slices();
  }
  TimelineOutput out(*request.file, scratch);
  try {
    request.format.Write(host, others, request.host_name, request.warnings(written), out);
  } catch (const TimelineTooLarge&) {
    return {};
  }
  out.Flush();
  written.fits = true;
  return written;
}

}  // namespace

WrittenFile WriteTimelineFile(const TimelineSource& source, const FileRequest& request) {
  const Job& job = source.job;
  Executor& executor = job.executor;
  WrittenFile written;
  const FilePlan plan = MakePlan(source, request, written.warnings);
  TimelineSink sink{request.format, job.shards() + 1, request.max_slices,
                    Scratch(request.file != nullptr ? request.file->path().parent_path() : "")};
  std::vector<WrittenPart> parts;
  std::vector<std::vector<Scratch::Extent>> extents(job.shards());
  job.ReduceShards(
      [&](uint32_t shard) {
        WrittenPart part =
            WritePart(sink, shard, request.detail,
                      std::bind_front(WriteRanks, std::cref(source), std::cref(plan), shard));
        ForEachExtent(part,
                      [&](const Scratch::Extent& extent) { extents[shard].push_back(extent); });
        return part;
      },
      [&](WrittenPart part) { parts.push_back(std::move(part)); });
  const auto slices = static_cast<uint64_t>(executor.Sum(static_cast<int64_t>(sink.slices.load())));
  if (slices > request.max_slices) return {};
  sink.slices = slices;
  std::vector<Scratch::Extent> own;
  for (const std::vector<Scratch::Extent>& of_shard : extents)
    own.insert(own.end(), of_shard.begin(), of_shard.end());
  FetchRows(job, sink.scratch, own, parts);
  return executor.OnLeader([&] {
    parts.push_back(
        WritePart(sink, job.shards(), request.detail, [&](Detail& detail, TimelinePart& part) {
          WriteRest(source, plan, detail, part, written.warnings);
        }));
    return Assemble(request, std::move(parts), sink.scratch, std::move(written));
  });
}

}  // namespace libprof
