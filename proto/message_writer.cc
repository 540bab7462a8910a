#include "proto/message_writer.h"

#include <protozero/pbf_writer.hpp>

// For its field numbers alone: nothing here links to the generated code.
#include "proto/trace.pb.h"

namespace libprof {
namespace {

using protozero::pbf_writer;

void AddNumber(pbf_writer& message, int field, uint64_t value) {
  if (value != 0) message.add_uint64(field, value);
}

void AddText(pbf_writer& message, int field, std::string_view text) {
  if (!text.empty()) message.add_bytes(field, text.data(), text.size());
}

void AddClockPoint(pbf_writer& parent, int field, ClockPoint point) {
  pbf_writer message(parent, field);
  AddNumber(message, pb::ClockPoint::kTicksFieldNumber, point.ticks);
  AddNumber(message, pb::ClockPoint::kMonotonicNsFieldNumber, point.monotonic_ns);
}

}  // namespace

void WriteProcess(const ProcessInfo& process, std::string& out) {
  using Field = pb::Process;
  pbf_writer message(out);
  message.add_fixed64(Field::kIdFieldNumber, process.id);
  message.add_fixed64(Field::kLaunchIdFieldNumber, process.launch_id);
  AddNumber(message, Field::kRankFieldNumber, process.rank);
  AddNumber(message, Field::kWorldSizeFieldNumber, process.world_size);
  AddText(message, Field::kHostFieldNumber, process.host);
  AddNumber(message, Field::kPidFieldNumber, process.pid);
  for (const std::string& word : process.command) {
    message.add_bytes(Field::kCommandFieldNumber, word);
  }
  AddText(message, Field::kMpiLibraryFieldNumber, process.mpi_library);
  AddText(message, Field::kMpiAbiFieldNumber, process.mpi_abi);
  AddText(message, Field::kLibprofVersionFieldNumber, LIBPROF_VERSION);
  AddText(message, Field::kClockDomainFieldNumber, process.clock_domain);
  AddClockPoint(message, Field::kStartFieldNumber, process.start);
  AddNumber(message, Field::kStartUnixNsFieldNumber, process.start_unix_ns);
  AddNumber(message, Field::kWorldFieldNumber, process.world);
}

void WriteLink(const LinkInfo& link, std::string& out) {
  using Field = pb::Link;
  pbf_writer message(out);
  AddNumber(message, Field::kFirstPeerFieldNumber, link.first_peer);
  AddNumber(message, Field::kSizeFieldNumber, link.size);
  AddNumber(message, Field::kRankFieldNumber, link.rank);
  message.add_fixed64(Field::kSpawnFieldNumber, link.spawn);
  AddNumber(message, Field::kUnixNsFieldNumber, link.unix_ns);
}

void WriteEnding(ClockPoint clock, uint64_t calls, uint64_t unrecorded_calls, std::string& out) {
  using Field = pb::Ending;
  pbf_writer message(out);
  AddClockPoint(message, Field::kClockFieldNumber, clock);
  AddNumber(message, Field::kCallsFieldNumber, calls);
  AddNumber(message, Field::kUnrecordedCallsFieldNumber, unrecorded_calls);
}

void WriteChunkStart(const ChunkStart& start, std::string& out) {
  using Field = pb::Chunk;
  pbf_writer chunk(out);
  AddNumber(chunk, Field::kThreadFieldNumber, start.thread);
  AddNumber(chunk, Field::kSequenceFieldNumber, start.sequence);
  AddNumber(chunk, Field::kBeginTicksFieldNumber, start.begin_ticks);
  AddNumber(chunk, Field::kCallsBeforeFieldNumber, start.calls_before);
  AddClockPoint(chunk, Field::kClockFieldNumber, start.clock);
  AddNumber(chunk, Field::kOsThreadIdFieldNumber, start.os_thread_id);
  AddText(chunk, Field::kThreadNameFieldNumber, start.thread_name);
  AddNumber(chunk, Field::kUnrecordedCallsFieldNumber, start.unrecorded_calls);
  AddNumber(chunk, Field::kPausedCallsFieldNumber, start.paused_calls);
}

void WriteModule(uint32_t id, const ModuleInfo& module, std::string& out) {
  using Field = pb::Module;
  pbf_writer chunk(out);
  pbf_writer message(chunk, pb::Chunk::kModulesFieldNumber);
  AddNumber(message, Field::kIdFieldNumber, id);
  AddText(message, Field::kPathFieldNumber, module.path);
  AddText(message, Field::kBuildIdFieldNumber, module.build_id);
  AddNumber(message, Field::kLoadBiasFieldNumber, module.load_bias);
  AddNumber(message, Field::kBeginAddressFieldNumber, module.begin_address);
  AddNumber(message, Field::kEndAddressFieldNumber, module.end_address);
}

void WriteSite(uint32_t id, std::string_view function, uint32_t module, uint64_t address,
               std::string& out) {
  using Field = pb::Site;
  pbf_writer chunk(out);
  pbf_writer message(chunk, pb::Chunk::kSitesFieldNumber);
  AddNumber(message, Field::kIdFieldNumber, id);
  AddText(message, Field::kFunctionFieldNumber, function);
  AddNumber(message, Field::kModuleFieldNumber, module);
  AddNumber(message, Field::kAddressFieldNumber, address);
}

void WriteCommunicator(const CommunicatorInfo& communicator, std::string& out) {
  using Field = pb::Communicator;
  pbf_writer chunk(out);
  pbf_writer message(chunk, pb::Chunk::kCommunicatorsFieldNumber);
  AddNumber(message, Field::kIdFieldNumber, communicator.id);
  message.add_fixed64(Field::kKeyFieldNumber, communicator.key);
  message.add_fixed64(Field::kHandleFieldNumber, communicator.handle);
  AddNumber(message, Field::kSizeFieldNumber, communicator.size);
  AddNumber(message, Field::kRankFieldNumber, communicator.rank);
  AddNumber(message, Field::kRemoteSizeFieldNumber, communicator.remote_size);
  AddNumber(message, Field::kInWorldOrderFieldNumber, communicator.in_world_order ? 1 : 0);
  AddText(message, Field::kOriginFieldNumber, communicator.origin);
  AddText(message, Field::kNameFieldNumber, communicator.name);
  AddNumber(message, Field::kRenamingsFieldNumber, communicator.renamings);
  AddNumber(message, Field::kKindFieldNumber, static_cast<uint64_t>(communicator.kind));
}

void WriteCancelledSend(uint64_t request, std::string& out) {
  pbf_writer(out).add_uint64(pb::Chunk::kCancelledSendsFieldNumber, request);
}

void WriteChunkEnd(uint64_t end_ticks, uint64_t calls, size_t event_bytes, std::string& out) {
  using Field = pb::Chunk;
  {
    pbf_writer chunk(out);
    AddNumber(chunk, Field::kEndTicksFieldNumber, end_ticks);
    AddNumber(chunk, Field::kCallsFieldNumber, calls);
  }
  constexpr auto kLengthDelimited = static_cast<int>(protozero::pbf_wire_type::length_delimited);
  protozero::add_varint_to_buffer(&out, Field::kEventsFieldNumber << 3 | kLengthDelimited);
  protozero::add_varint_to_buffer(&out, event_bytes);
}

}  // namespace libprof
