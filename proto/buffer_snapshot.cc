#include "proto/buffer_snapshot.h"

#include <protozero/pbf_reader.hpp>

#include "proto/event_decoder.h"
#include "proto/event_encoder.h"
#include "proto/trace.pb.h"

namespace libprof {
namespace {

uint64_t BeginTicks(const std::string& definitions) {
  try {
    protozero::pbf_reader chunk(definitions);
    const bool found =
        chunk.next(pb::Chunk::kBeginTicksFieldNumber, protozero::pbf_wire_type::varint);
    return found ? chunk.get_uint64() : 0;
  } catch (const protozero::exception&) {
    throw DecodeError("the definitions are malformed");
  }
}

}  // namespace

std::optional<BufferSnapshot> TakeSnapshot(const Buffer& buffer) {
  const uint64_t commit = __atomic_load_n(&buffer.header.commit, __ATOMIC_ACQUIRE);
  const size_t event_bytes = CommitWord::EventBytes(commit);
  const size_t definition_bytes = CommitWord::DefinitionBytes(commit);
  if (definition_bytes == 0 || (commit & CommitWord::kPaused) != 0) return std::nullopt;
  if (event_bytes + definition_bytes > buffer.data.size()) {
    throw DecodeError("the sizes are out of range");
  }

  BufferSnapshot snapshot;
  const auto* data = reinterpret_cast<const char*>(buffer.data.data());
  snapshot.events.assign(data, event_bytes);
  snapshot.definitions.assign(data + buffer.data.size() - definition_bytes, definition_bytes);
  if ((commit & CommitWord::kPolling) != 0) {
    std::array<uint8_t, encode::kMaxRecordBytes> record{};
    snapshot.events.append(record.data(), encode::Polls(record.data(), buffer.header.polls));
  }
  if ((commit & CommitWord::kInCall) != 0) snapshot.open_call = buffer.header.open_call;

  snapshot.end_ticks = BeginTicks(snapshot.definitions);
  EventDecoder decoder;
  decoder.Start(snapshot.events, snapshot.end_ticks);
  for (Event event; decoder.Next(event);) {
    snapshot.end_ticks = event.end_ticks;
    snapshot.calls += event.kind == Event::Kind::kCall ? 1 : 0;
    for (const PollCount& polls : event.polls) snapshot.calls += polls.calls;
  }
  if (const uint32_t id = CommitWord::OpenShape(commit); id != 0) {
    if (id > decoder.shapes().size()) throw DecodeError("the open call's shape is not defined");
    snapshot.open_shape = decoder.shapes()[id - 1];
  }
  return snapshot;
}

}  // namespace libprof
