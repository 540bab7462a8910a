#include "preload/sampling/sample_writer.h"

#include "proto/activity_writer.h"
#include "proto/hash.h"

namespace libprof::sampling {
namespace {

// With the fields around it, and around its texts.
size_t MostBytesOf(const SampledFrame& frame) {
  constexpr size_t kNodeBytes = 64;
  if (frame.code) return kNodeBytes + frame.code->function.size() + frame.code->file.size();
  return kNodeBytes + (frame.module != nullptr ? frame.module->definition.size() : 0);
}

}  // namespace

uint32_t SampleWriter::Define(const SampledFrame& frame, uint32_t caller) {
  StackNode node{.id = static_cast<uint32_t>(nodes_.size() + 1), .caller = caller};
  fields_.clear();
  if (frame.code) {
    node.function = recorder_.DefineText(frame.code->function);
    node.file = recorder_.DefineText(frame.code->file);
    node.line = frame.line;
  } else {
    node.module = frame.module != nullptr ? frame.module->id : 0;
    node.address = frame.address;
    if (frame.module != nullptr && modules_.insert(node.module).second)
      WriteStackModules(frame.module->definition, fields_);
  }
  const auto [entry, added] = nodes_.try_emplace(
      HashWords({caller, node.module, node.address, node.function, node.file, node.line}), node.id);
  if (added) WriteStackNode(node, fields_);
  recorder_.AddDefinitions(fields_);
  return entry->second;
}

void SampleWriter::Add(const Sample& sample) {
  constexpr size_t kMaxStackBytes = size_t{32} << 10;
  size_t bytes = 0;
  size_t depth = 0;
  for (; depth < sample.stack.size() && bytes < kMaxStackBytes; ++depth)
    bytes += MostBytesOf(sample.stack[depth]);
  recorder_.MakeRoom(bytes + sample.name.size() + sample.cpus.size());
  if (std::exchange(sequence_, recorder_.sequence()) != recorder_.sequence()) {
    nodes_.clear();
    modules_.clear();
  }
  uint32_t node = 0;
  while (depth != 0) node = Define(sample.stack[--depth], node);
  recorder_.Add({{.kind = ActivityKind::kSample,
                  .variant = static_cast<uint8_t>(sample.state),
                  .thread = sample.thread},
                 sample.name,
                 sample.cpus},
                {.begin = sample.monotonic_ns,
                 .id = static_cast<uint64_t>(sample.weight_ns + 500) / 1000,
                 .value = node});
}

}  // namespace libprof::sampling
