#include "proto/activity_writer.h"

#include "proto/field_writer.h"

namespace libprof {
namespace {

void AddDevice(pbf_writer& status, const DeviceInfo& device) {
  using Field = pb::Device;
  pbf_writer message(status, pb::GpuStatus::kDevicesFieldNumber);
  // Always, since protozero leaves out a message with no field.
  message.add_uint32(Field::kOrdinalFieldNumber, device.ordinal);
  AddText(message, Field::kUuidFieldNumber, device.uuid);
  AddText(message, Field::kNameFieldNumber, device.name);
  AddNumber(message, Field::kThreadsPerProcessorFieldNumber, device.threads_per_processor);
  AddNumber(message, Field::kBlocksPerProcessorFieldNumber, device.blocks_per_processor);
  AddNumber(message, Field::kRegistersPerProcessorFieldNumber, device.registers_per_processor);
  AddNumber(message, Field::kSharedBytesPerProcessorFieldNumber, device.shared_bytes_per_processor);
  AddNumber(message, Field::kReservedSharedBytesFieldNumber, device.reserved_shared_bytes);
  AddNumber(message, Field::kProcessorsFieldNumber, device.processors);
  AddNumber(message, Field::kClockKhzFieldNumber, device.clock_khz);
  AddNumber(message, Field::kCapabilityMajorFieldNumber, device.capability_major);
  AddNumber(message, Field::kCapabilityMinorFieldNumber, device.capability_minor);
  AddNumber(message, Field::kMemoryBytesPerSFieldNumber, device.memory_bytes_per_s);
}

void AddUnfinished(pbf_writer& status, const UnfinishedWork& work) {
  using Field = pb::UnfinishedWork;
  pbf_writer message(status, pb::GpuStatus::kUnfinishedFieldNumber);
  AddNumber(message, Field::kKindFieldNumber, static_cast<uint64_t>(work.kind));
  AddText(message, Field::kNameFieldNumber, work.name);
  AddNumber(message, Field::kDeviceFieldNumber, work.device);
  AddNumber(message, Field::kStreamFieldNumber, work.stream);
  AddNumber(message, Field::kMonotonicNsFieldNumber, work.monotonic_ns);
  AddNumber(message, Field::kQueuedFieldNumber, work.queued);
}

}  // namespace

void WriteActivitiesStart(const ActivitiesStart& start, std::string& out) {
  using Field = pb::Activities;
  pbf_writer message(out);
  AddNumber(message, Field::kSourceFieldNumber, start.source);
  AddNumber(message, Field::kSequenceFieldNumber, start.sequence);
  AddNumber(message, Field::kRecordsBeforeFieldNumber, start.records_before);
  AddClockPoint(message, Field::kClockFieldNumber, start.clock);
  AddNumber(message, Field::kMonotonicFieldNumber, start.monotonic ? 1 : 0);
  AddNumber(message, Field::kUnrecordedFieldNumber, start.unrecorded);
  AddNumber(message, Field::kPausedFieldNumber, start.paused);
}

void WriteActivityText(uint32_t id, std::string_view text, std::string& out) {
  pbf_writer activities(out);
  pbf_writer message(activities, pb::Activities::kTextsFieldNumber);
  AddNumber(message, pb::Text::kIdFieldNumber, id);
  if (text.size() <= kMaxActivityTextBytes) {
    return AddText(message, pb::Text::kTextFieldNumber, text);
  }
  message.add_bytes_vectored(pb::Text::kTextFieldNumber, text.substr(0, kMaxActivityTextBytes - 3),
                             std::string_view("..."));
}

void WriteActivityShape(uint32_t id, const ActivityShape::Numbers& numbers, uint32_t name,
                        uint32_t detail, std::string& out) {
  using Field = pb::ActivityShape;
  pbf_writer activities(out);
  pbf_writer message(activities, pb::Activities::kShapesFieldNumber);
  AddNumber(message, Field::kIdFieldNumber, id);
  AddNumber(message, Field::kKindFieldNumber, static_cast<uint64_t>(numbers.kind));
  AddNumber(message, Field::kVariantFieldNumber, numbers.variant);
  AddNumber(message, Field::kNameFieldNumber, name);
  AddNumber(message, Field::kDetailFieldNumber, detail);
  AddNumber(message, Field::kThreadFieldNumber, numbers.thread);
  AddNumber(message, Field::kDeviceFieldNumber, numbers.device);
  AddNumber(message, Field::kStreamFieldNumber, numbers.stream);
  AddNumber(message, Field::kGraphFieldNumber, numbers.graph);
  AddNumber(message, Field::kBytesFieldNumber, numbers.bytes);
  if (numbers.kind == ActivityKind::kKernel) {
    message.add_packed_uint32(Field::kGridFieldNumber, numbers.grid.begin(), numbers.grid.end());
    message.add_packed_uint32(Field::kBlockFieldNumber, numbers.block.begin(), numbers.block.end());
  }
  AddNumber(message, Field::kRegistersFieldNumber, numbers.registers);
  AddNumber(message, Field::kStaticSharedBytesFieldNumber, numbers.static_shared_bytes);
  AddNumber(message, Field::kDynamicSharedBytesFieldNumber, numbers.dynamic_shared_bytes);
  AddNumber(message, Field::kFromMemoryFieldNumber, static_cast<uint64_t>(numbers.from_memory));
  AddNumber(message, Field::kToMemoryFieldNumber, static_cast<uint64_t>(numbers.to_memory));
  AddNumber(message, Field::kResultFieldNumber, numbers.result);
  AddNumber(message, Field::kPeerPlusOneFieldNumber, numbers.peer_plus_one);
  AddNumber(message, Field::kMemberPlusOneFieldNumber, numbers.member_plus_one);
  AddNumber(message, Field::kMembersFieldNumber, numbers.members);
  AddNumber(message, Field::kCommunicatorFieldNumber, numbers.communicator);
}

void WriteStackNode(const StackNode& node, std::string& out) {
  using Field = pb::StackNode;
  pbf_writer activities(out);
  pbf_writer message(activities, pb::Activities::kNodesFieldNumber);
  AddNumber(message, Field::kIdFieldNumber, node.id);
  AddNumber(message, Field::kCallerFieldNumber, node.caller);
  AddNumber(message, Field::kModuleFieldNumber, node.module);
  AddNumber(message, Field::kAddressFieldNumber, node.address);
  AddNumber(message, Field::kFunctionFieldNumber, node.function);
  AddNumber(message, Field::kFileFieldNumber, node.file);
  AddNumber(message, Field::kLineFieldNumber, node.line);
}

void WriteStackModules(std::string_view modules, std::string& out) {
  pbf_writer activities(out);
  AddText(activities, pb::Activities::kModuleListsFieldNumber, modules);
}

void WriteGpuStatus(const GpuStatus& status, std::string& out) {
  using Field = pb::GpuStatus;
  pbf_writer activities(out);
  pbf_writer message(activities, pb::Activities::kGpuFieldNumber);
  AddText(message, Field::kUnavailableFieldNumber, status.unavailable);
  for (const DeviceInfo& device : status.devices) AddDevice(message, device);
  message.add_uint32(Field::kCuptiVersionFieldNumber, status.cupti_version);
  AddNumber(message, Field::kDroppedFieldNumber, status.dropped);
  AddNumber(message, Field::kUntimedFieldNumber, status.untimed);
  AddNumber(message, Field::kGapMonotonicNsFieldNumber, status.gap_monotonic_ns);
  AddText(message, Field::kGapReasonFieldNumber, status.gap_reason);
  AddNumber(message, Field::kEndedFieldNumber, status.ended ? 1 : 0);
  AddText(message, Field::kPoolOwnerFieldNumber, status.pool_owner);
  AddNumber(message, Field::kGapIsPauseFieldNumber, status.gap_is_pause ? 1 : 0);
  for (const std::string& flaw : status.flaws) AddText(message, Field::kFlawsFieldNumber, flaw);
  for (const std::string& pause : status.pauses) AddText(message, Field::kPausesFieldNumber, pause);
  AddNumber(message, Field::kKernelsOnlyFieldNumber, status.kernels_only ? 1 : 0);
  for (const UnfinishedWork& work : status.unfinished) AddUnfinished(message, work);
  AddNumber(message, Field::kUnfinishedCountFieldNumber, status.unfinished_count);
}

void WriteActivitiesEnd(const ActivitiesEnd& end, size_t record_bytes, std::string& out) {
  using Field = pb::Activities;
  {
    pbf_writer message(out);
    AddNumber(message, Field::kRecordsFieldNumber, end.records);
    AddNumber(message, Field::kEarliestFieldNumber, end.earliest);
    AddNumber(message, Field::kLatestFieldNumber, end.latest);
  }
  BeginBytes(Field::kStreamFieldNumber, record_bytes, out);
}

}  // namespace libprof
