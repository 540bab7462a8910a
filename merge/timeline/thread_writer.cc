#include "merge/timeline/thread_writer.h"

#include "merge/symbols/sampled_frames.h"
#include "merge/timeline/sample_extents.h"

namespace libprof {
namespace {

// In a folded timeline a sample takes the room of so many slices.
constexpr int64_t kSlicesOfSample = 8;

}  // namespace

Argument ThreadWriter::Number(const char* name, uint64_t value) {
  return {plane_.InternText(name), Argument::Kind::kUnsigned, value};
}

void ThreadWriter::Place(const RankRows::Key& row, const Bar& bar,
                         std::span<const Argument> arguments) {
  if (!selection_.Overlaps(bar.begin_ns, bar.end_ns)) return;
  const int64_t begin_ps = Picoseconds(bar.begin_ns);
  rows_.Place(row, bar.begin_ns, bar.end_ns)
      .Add(bar.type, begin_ps, EndPs(bar.begin_ns, bar.end_ns) - begin_ps, arguments);
}

void ThreadWriter::WriteOpenMp(const RunActivity& activity) {
  const ActivityKind kind = activity.shape.kind;
  if ((kind != ActivityKind::kParallelRegion && kind != ActivityKind::kParallelWork) ||
      !selection_.Overlaps(activity.begin_ns, activity.end_ns))
    return;
  const uint32_t owner = rows_.OwnerFor(activity.shape.thread);
  const auto work_ns = static_cast<uint64_t>(rank_.scale.Length(activity.id));
  if (kind == ActivityKind::kParallelWork) {
    if (activity.duration_ns < detail_.fold_ns) return;
    return Place({RankRows::Kind::kOpenMp, owner},
                 {activity.begin_ns, activity.end_ns, plane_.InternType("work")},
                 std::array{Number("work_ns", work_ns)});
  }
  const auto [name, added] = region_names_.try_emplace(activity.stack);
  if (added) name->second = "parallel " + RegionSource(activity.stack, names_).Text();
  if (Fold(activity)) return;
  Place({RankRows::Kind::kOpenMp, owner, activity.value != 0 ? 1U : 0U},
        {activity.begin_ns, activity.end_ns, plane_.InternType(name->second)},
        std::array{Number("count", std::max<uint64_t>(activity.value, 1)),
                   Number("threads", activity.shape.members), Number("work_ns", work_ns)});
}

// False if it is long, and to be written.
bool ThreadWriter::Fold(const RunActivity& region) {
  if (detail_.fold_ns == 0) return false;
  const uint32_t owner = rows_.OwnerFor(region.shape.thread);
  FoldedBlock& block = blocks_[owner];
  const bool is_long = region.duration_ns >= detail_.fold_ns;
  if (is_long || region.end_ns - block.begin_ns() > detail_.fold_ns) FlushFolded(owner);
  if (is_long) return false;
  block.Cover(region.begin_ns, region.end_ns);
  block.Add(region.stack, std::max<uint64_t>(region.value, 1), region.duration_ns);
  return true;
}

void ThreadWriter::FlushFolded(uint32_t owner) {
  FoldedBlock& block = blocks_[owner];
  if (block.empty()) return;
  detail_.folded += block.Flush(
      region_names_[static_cast<uint32_t>(block.MainKey())], plane_,
      rows_.Place({RankRows::Kind::kOpenMp, owner, 1}, block.begin_ns(), block.end_ns()));
}

std::vector<NameId> ThreadWriter::TypesOf(const Sample& sample) {
  constexpr size_t kMaxFoldedDepth = kSlicesOfSample;
  const auto [known, added] = types_.try_emplace(sample.stack);
  if (added) {
    std::vector<FrameRef> frames = ShownFrames(sample.stack, names_);
    if (detail_.fold_ns != 0 && frames.size() > kMaxFoldedDepth)
      frames.resize(kMaxFoldedDepth, frames.front());
    std::ranges::reverse(frames);
    for (const Source& frame : frames) known->second.push_back(plane_.InternType(frame.Function()));
  }
  std::vector<NameId> types = known->second;
  constexpr auto kStates =
      std::to_array<const char*>({"", "(running)", "(in the kernel)", "(file I/O)", "(blocked)",
                                  "(waiting for a core)", "(garbage collection)"});
  if (types.empty() || sample.state != ThreadState::kRunning)
    types.push_back(plane_.InternType(kStates.at(static_cast<size_t>(sample.state))));
  return types;
}

// A frame that consecutive samples share becomes one slice.
void ThreadWriter::WriteThread(uint32_t thread, const std::vector<Sample>& samples) {
  std::vector<Bar> functions;
  std::vector<Bar> files;
  std::vector<size_t> open;  // Indices into `functions`, outermost first.
  SampleExtents extents(samples.front().at_ns);
  for (size_t at = 0; at < samples.size(); ++at) {
    const Sample& sample = samples[at];
    const auto [begin_ns, end_ns] =
        extents.Next(sample.at_ns, samples[std::min(at + 1, samples.size() - 1)].at_ns);
    if (end_ns <= begin_ns) continue;
    const std::vector<NameId> types = TypesOf(sample);
    size_t depth = 0;
    for (;
         depth < std::min(open.size(), types.size()) && functions[open[depth]].type == types[depth];
         ++depth)
      functions[open[depth]].end_ns = end_ns;
    open.resize(depth);
    for (const NameId type : std::span(types).subspan(depth)) {
      open.push_back(functions.size());
      functions.push_back({begin_ns, end_ns, type});
    }
    if (sample.state == ThreadState::kIo) {
      const NameId type = plane_.InternType(names_.catalog().text(sample.file));
      if (files.empty() || files.back().type != type || files.back().end_ns != begin_ns)
        files.push_back({begin_ns, end_ns, type});
      files.back().end_ns = end_ns;
    }
  }
  const uint32_t owner = rows_.OwnerFor(thread);
  for (const Bar& bar : functions) Place({RankRows::Kind::kFunctions, owner}, bar);
  for (const Bar& bar : files) Place({RankRows::Kind::kIo, owner}, bar);
}

void ThreadWriter::WriteSamples(ReadContext& context, int64_t end_ns) {
  for (const auto& [owner, block] : blocks_) FlushFolded(owner);
  std::map<uint32_t, std::vector<Sample>> threads;
  std::map<uint32_t, uint64_t> awake;  // How many of its samples are.
  ActivityReader reader(rank_, context, ActivityReader::Part::kSamples);
  for (RunActivity sample; reader.Next(sample) && sample.begin_ns <= end_ns;) {
    const ThreadState state = sample.State();
    if (sample.IsOfUnreachedThreads() || state == ThreadState::kUnknown ||
        state == ThreadState::kEnded)
      continue;
    std::vector<Sample>& own = threads[sample.shape.thread];
    if (!own.empty() && (sample.begin_ns - own.back().at_ns) / kSlicesOfSample < detail_.fold_ns)
      continue;
    own.push_back({sample.begin_ns, sample.stack, sample.name, state});
    if (state != ThreadState::kBlocked) ++awake[sample.shape.thread];
  }
  for (const auto& [thread, samples] : threads) {
    if (GetsRowOfSamples(rank_, thread, awake[thread])) WriteThread(thread, samples);
  }
}

}  // namespace libprof
