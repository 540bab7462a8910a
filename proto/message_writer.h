// Encodes the messages of trace.proto without the protobuf runtime, which the profiled program may
// bring its own copy of. Each function appends to `out`.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "proto/messages.h"
#include "proto/totals.h"

namespace libprof {

// Whole messages.
void WriteProcess(const ProcessInfo& process, std::string& out);
void WriteSegment(const SegmentInfo& segment, std::string& out);
void WriteLink(const LinkInfo& link, std::string& out);
void WriteNote(const NoteInfo& note, std::string& out);
void WriteEnding(const EndingInfo& ending, std::string& out);
void WriteAppendix(const AppendixLayout& layout, const AppendixReadings& readings,
                   std::string& out);
// A Site with only its addresses and its script.
void WritePlace(const SiteInfo& site, std::string& out);
void WriteSampledStack(uint32_t module, std::span<const uint64_t> callers, std::string& out);

// Fields of a Chunk, which may be joined in any order.
void WriteChunkStart(const ChunkStart& start, std::string& out);
void WriteModule(uint32_t id, const ModuleInfo& module, std::string& out);
void WriteSite(const SiteInfo& site, std::string& out);
void WriteCommunicator(const CommunicatorInfo& communicator, std::string& out);
void WriteCancelledSend(uint64_t request, std::string& out);
// The event stream, of `event_bytes`, must follow directly.
void WriteChunkEnd(uint64_t end_ticks, uint64_t calls, size_t event_bytes, std::string& out);

}  // namespace libprof
