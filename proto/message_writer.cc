#include "proto/message_writer.h"

#include "proto/field_writer.h"
#include "proto/secrets.h"

namespace libprof {

void WriteProcess(const ProcessInfo& process, std::string& out) {
  using Field = pb::Process;
  pbf_writer message(out);
  message.add_fixed64(Field::kIdFieldNumber, process.id);
  message.add_fixed64(Field::kLaunchIdFieldNumber, process.launch_id);
  AddNumber(message, Field::kRankFieldNumber, process.rank);
  AddNumber(message, Field::kWorldSizeFieldNumber, process.world_size);
  AddText(message, Field::kHostFieldNumber, process.host);
  AddNumber(message, Field::kPidFieldNumber, process.pid);
  for (const std::string& word :
       process.keeps_secrets ? process.command : MaskSecrets(process.command)) {
    message.add_bytes(Field::kCommandFieldNumber, word);
  }
  AddText(message, Field::kMpiLibraryFieldNumber, process.mpi_library);
  AddText(message, Field::kMpiAbiFieldNumber, process.mpi_abi);
  AddText(message, Field::kLibprofVersionFieldNumber, LIBPROF_VERSION);
  AddText(message, Field::kClockDomainFieldNumber, process.clock_domain);
  AddClockPoint(message, Field::kStartFieldNumber, process.start);
  AddNumber(message, Field::kStartUnixNsFieldNumber, process.start_unix_ns);
  AddNumber(message, Field::kWorldFieldNumber, process.world);
  AddNumber(message, Field::kMpiAloneFieldNumber, process.mpi_alone ? 1 : 0);
  AddText(message, Field::kGpuUnavailableFieldNumber, process.gpu_unavailable);
  AddNumber(message, Field::kAncestorsFieldNumber, process.ancestors);
  AddNumber(message, Field::kAgeNsFieldNumber, process.age_ns);
  AddText(message, Field::kTracedRanksFieldNumber, process.traced_ranks);
  AddNumber(message, Field::kHasWindowFieldNumber, process.has_window ? 1 : 0);
  AddNumber(message, Field::kSizeLimitFieldNumber, process.size_limit);
  AddNumber(message, Field::kSummaryModeFieldNumber, process.summary_mode ? 1 : 0);
  AddText(message, Field::kNameFieldNumber, process.name);
  AddText(message, Field::kTagsFieldNumber, process.tags);
  AddText(message, Field::kInvocationFieldNumber, process.invocation);
  AddText(message, Field::kGitCommitFieldNumber, process.git_commit);
  AddText(message, Field::kGitBranchFieldNumber, process.git_branch);
  for (const std::string& library : process.libraries) {
    message.add_bytes(Field::kLibrariesFieldNumber, library);
  }
  AddNumber(message, Field::kFromOutsideFieldNumber, process.from_outside ? 1 : 0);
  AddNumber(message, Field::kKeepsSecretsFieldNumber, process.keeps_secrets ? 1 : 0);
  AddText(message, Field::kFrameworkFieldNumber, process.framework);
}

void WriteSegment(const SegmentInfo& segment, std::string& out) {
  using Field = pb::Segment;
  pbf_writer message(out);
  message.add_fixed64(Field::kProcessIdFieldNumber, segment.process_id);
  AddNumber(message, Field::kIndexFieldNumber, segment.index);
  AddNumber(message, Field::kFirstKeptFieldNumber, segment.first_kept);
  AddNumber(message, Field::kGapBeginTicksFieldNumber, segment.gap_begin_ticks);
  AddNumber(message, Field::kGapEndTicksFieldNumber, segment.gap_end_ticks);
  AddNumber(message, Field::kCallsFieldNumber, segment.calls);
  AddNumber(message, Field::kActivitiesFieldNumber, segment.activities);
  AddNumber(message, Field::kShortOfRoomFieldNumber, segment.short_of_room ? 1 : 0);
  AddText(message, Field::kModulesFieldNumber, segment.modules);
  for (const auto& [key, total] : segment.dropped) {
    pbf_writer entry(message, Field::kDroppedFieldNumber);
    AddNumber(entry, pb::Total::kKindFieldNumber, static_cast<uint64_t>(key.kind));
    AddNumber(entry, pb::Total::kVariantFieldNumber, key.variant);
    AddNumber(entry, pb::Total::kSpecialMemoryFieldNumber, key.special_memory ? 1 : 0);
    AddNumber(entry, pb::Total::kMonotonicFieldNumber, key.monotonic ? 1 : 0);
    AddText(entry, pb::Total::kNameFieldNumber, key.name);
    AddText(entry, pb::Total::kDetailFieldNumber, key.detail);
    AddNumber(entry, pb::Total::kCountFieldNumber, total.count);
    AddNumber(entry, pb::Total::kTimeFieldNumber, total.time);
    AddNumber(entry, pb::Total::kBytesFieldNumber, total.bytes);
  }
}

void WriteAppendix(const AppendixLayout& layout, const AppendixReadings& readings,
                   std::string& out) {
  using Field = pb::Appendix;
  pbf_writer message(out);
  AddNumber(message, Field::kSegmentBytesFieldNumber, layout.segment_bytes);
  AddNumber(message, Field::kPoolBytesFieldNumber, layout.pool_bytes);
  AddNumber(message, Field::kGpuBytesFieldNumber, layout.gpu_bytes);
  AddNumber(message, Field::kUsageBytesFieldNumber, layout.usage_bytes);
  message.add_packed_uint64(Field::kSegmentShiftsFieldNumber, layout.segment_shifts.begin(),
                            layout.segment_shifts.end());
  AddNumber(message, Field::kOfPoolsFieldNumber, readings.of_pools ? 1 : 0);
  AddNumber(message, Field::kOfGpusFieldNumber, readings.of_gpus ? 1 : 0);
  AddText(message, Field::kHeaderFieldNumber, readings.header);
  AddText(message, Field::kReadingsFieldNumber, readings.readings);
  AddNumber(message, Field::kReadingsBeforeFieldNumber, readings.before);
  AddNumber(message, Field::kReadingsInAllFieldNumber, readings.in_all);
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

void WriteNote(const NoteInfo& note, std::string& out) {
  pbf_writer message(out);
  AddNumber(message, pb::Note::kKindFieldNumber, static_cast<uint64_t>(note.kind));
  AddText(message, pb::Note::kModuleFieldNumber, note.module);
}

void WriteEnding(const EndingInfo& ending, std::string& out) {
  using Field = pb::Ending;
  pbf_writer message(out);
  AddClockPoint(message, Field::kClockFieldNumber, ending.clock);
  AddNumber(message, Field::kCallsFieldNumber, ending.calls);
  AddNumber(message, Field::kUnrecordedCallsFieldNumber, ending.unrecorded_calls);
  AddNumber(message, Field::kActivitiesFieldNumber, ending.activities);
  AddNumber(message, Field::kUnrecordedActivitiesFieldNumber, ending.unrecorded_activities);
  AddNumber(message, Field::kScopeFieldNumber,
            ending.of_activities ? pb::Ending::ACTIVITIES : pb::Ending::CALLS);
  AddNumber(message, Field::kPausedActivitiesFieldNumber, ending.paused_activities);
  AddText(message, Field::kProcessFieldNumber, ending.process);
  AddNumber(message, Field::kPausedCallsFieldNumber, ending.paused_calls);
  AddNumber(message, Field::kOverheadTicksFieldNumber, ending.overhead_ticks);
  AddNumber(message, Field::kExitStatusFieldNumber, ending.exit_status);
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
  AddNumber(chunk, Field::kSharesCountersFieldNumber, 1);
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

static void AddPlace(const SiteInfo& site, pbf_writer& message) {
  using Field = pb::Site;
  AddNumber(message, Field::kModuleFieldNumber, site.module);
  AddNumber(message, Field::kAddressFieldNumber, site.address);
  message.add_packed_uint64(Field::kCallersFieldNumber, site.callers.begin(), site.callers.end());
  for (const ScriptFrame& frame : site.script) {
    pbf_writer inner(message, Field::kScriptFieldNumber);
    AddText(inner, pb::ScriptFrame::kFunctionFieldNumber, frame.function);
    AddText(inner, pb::ScriptFrame::kFileFieldNumber, frame.file);
    AddNumber(inner, pb::ScriptFrame::kLineFieldNumber, frame.line);
  }
}

void WriteSite(const SiteInfo& site, std::string& out) {
  using Field = pb::Site;
  pbf_writer chunk(out);
  pbf_writer message(chunk, pb::Chunk::kSitesFieldNumber);
  AddNumber(message, Field::kIdFieldNumber, site.id);
  AddText(message, Field::kFunctionFieldNumber, site.function);
  AddNumber(message, Field::kDeviceMemoryFieldNumber, site.device_memory ? 1 : 0);
  AddText(message, Field::kDatatypeFieldNumber, site.datatype);
  AddPlace(site, message);
}

void WritePlace(const SiteInfo& site, std::string& out) {
  pbf_writer message(out);
  AddPlace(site, message);
}

void WriteSampledStack(uint32_t module, std::span<const uint64_t> callers, std::string& out) {
  using Field = pb::SampledStack;
  pbf_writer message(out);
  AddNumber(message, Field::kModuleFieldNumber, module);
  message.add_packed_uint64(Field::kCallersFieldNumber, callers.begin(), callers.end());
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
  AddNumber(message, Field::kCollectivesFieldNumber, communicator.collectives);
  AddNumber(message, Field::kSideFieldNumber, communicator.side);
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
  BeginBytes(Field::kEventsFieldNumber, event_bytes, out);
}

}  // namespace libprof
