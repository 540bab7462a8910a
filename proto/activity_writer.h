// Encodes the fields of an Activities message, which may be joined in any order, as
// message_writer.h does for a Chunk.
#pragma once

#include <string>

#include "proto/activities.h"

namespace libprof {

void WriteActivitiesStart(const ActivitiesStart& start, std::string& out);
// The text, as it is stored, comes last in `out`.
void WriteActivityText(uint32_t id, std::string_view text, std::string& out);
// `name` and `detail` are the ids of texts.
void WriteActivityShape(uint32_t id, const ActivityShape::Numbers& numbers, uint32_t name,
                        uint32_t detail, std::string& out);
void WriteStackNode(const StackNode& node, std::string& out);
// `modules` is from WriteModule.
void WriteStackModules(std::string_view modules, std::string& out);
void WriteGpuStatus(const GpuStatus& status, std::string& out);
// The record stream, of `record_bytes`, must follow directly.
void WriteActivitiesEnd(const ActivitiesEnd& end, size_t record_bytes, std::string& out);

}  // namespace libprof
