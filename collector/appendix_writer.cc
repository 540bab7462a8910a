#include "collector/appendix_writer.h"

#include "proto/format.h"
#include "proto/framing.h"
#include "proto/message_writer.h"
#include "proto/usage.h"

namespace libprof {
namespace {

void AppendAppendixFrame(const AppendixLayout& layout, const AppendixReadings& readings,
                         std::string& out) {
  std::string message;
  WriteAppendix(layout, readings, message);
  AppendFrame(FrameKind::kAppendix, {message}, out);
}

}  // namespace

template <typename Write>
void AppendixWriter::AppendWhole(Write write) {
  const uint64_t size = trace_.size();
  try {
    write();
    // A server may refuse a write only now, and other hosts must not see the file go first.
    if (on_network_) trace_.Sync();
  } catch (const std::exception&) {
    trace_.Truncate(size);
    throw;
  }
}

void AppendixWriter::AppendLayout() {
  std::string frame;
  AppendAppendixFrame(layout_, {}, frame);
  trace_.Append(frame);
  layout_.segment_bytes += frame.size();
}

void AppendixWriter::MoveSegment(uint32_t number, OwnedFile& file, uint64_t start_bytes) {
  AppendWhole([&] {
    // So that an Appendix frame is never further from the end than one segment is long.
    if (layout_.segment_bytes == 0) AppendLayout();
    layout_.segment_shifts.resize(kSegmentFiles);
    layout_.segment_shifts.at(number) = trace_.size() - start_bytes;
    trace_.AppendFrom(file, start_bytes);
    // The totals go last, where a reader of only the end finds them.
    trace_.Append(file.Read(kFileHeaderBytes, start_bytes - kFileHeaderBytes));
    layout_.segment_bytes += file.size() - kFileHeaderBytes;
    AppendLayout();
  });
  file.Discard();
}

template <typename Reading>
void AppendixWriter::AppendReadings(OwnedFile& file, uint64_t& part_bytes) {
  const size_t each = sizeof(Reading);
  const std::string bytes = file.Read(0, file.size());
  const std::string_view all = std::string_view(bytes).substr(sizeof(UsageHeader));
  AppendixReadings part{.of_pools = std::is_same_v<Reading, PoolReading>,
                        .of_gpus = std::is_same_v<Reading, GpuReading>,
                        .header = std::string_view(bytes).substr(0, sizeof(UsageHeader)),
                        .in_all = all.size() / each};
  std::string frames;
  do {
    part.readings = all.substr(part.before * each, kReadingsInFrame * each);
    const size_t start = frames.size();
    AppendAppendixFrame(layout_, part, frames);
    part_bytes += frames.size() - start;
    part.before += kReadingsInFrame;
  } while (part.before < part.in_all);
  trace_.Append(frames);
}

void AppendixWriter::MoveReadings(const ReadingFiles& files) {
  if (!files.usage) return;
  AppendWhole([&] {
    if (files.pools) AppendReadings<PoolReading>(*files.pools, layout_.pool_bytes);
    if (files.gpus) AppendReadings<GpuReading>(*files.gpus, layout_.gpu_bytes);
    AppendReadings<UsageReading>(*files.usage, layout_.usage_bytes);
  });
  if (files.pools) files.pools->Discard();
  if (files.gpus) files.gpus->Discard();
  files.usage->Discard();
}

}  // namespace libprof
