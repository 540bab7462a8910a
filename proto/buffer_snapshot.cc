#include "proto/buffer_snapshot.h"

#include <protozero/pbf_reader.hpp>

#include "proto/activity_codec.h"
#include "proto/activity_writer.h"
#include "proto/event_decoder.h"
#include "proto/event_encoder.h"
#include "proto/hash.h"
#include "proto/message_writer.h"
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

void EndActivities(const std::string& stream, BufferSnapshot& snapshot) {
  ActivitiesEnd end;
  for (ActivityDecoder decoder(stream); decoder.Next();) end.Add(decoder.activity());
  snapshot.kind = FrameKind::kActivities;
  snapshot.records = end.records;
  WriteActivitiesEnd(end, stream.size(), snapshot.message);
}

void TranslateSpecialValues(const BufferHeader& header, Address& address) {
  SpecialValues special;
  if (header.format_version < 3) special = {kNoArgument, kNoArgument, kNoArgument};
  if (header.format_version > 3) special = header.special_values;
  if (address.peer < 0 && address.peer != kNoArgument) {
    const int32_t other = address.peer == special.null_peer ? kNullPeer : kNoArgument;
    address.peer = address.peer == special.any_peer ? kAnyPeer : other;
  }
  if (address.tag < 0 && address.tag != kNoArgument)
    address.tag = address.tag == special.any_tag ? kAnyTag : kNoArgument;
}

void EndChunk(const BufferHeader& header, uint64_t commit, std::string& events,
              BufferSnapshot& snapshot) {
  if ((commit & CommitWord::kPolling) != 0) {
    std::array<uint8_t, 2 * encode::kMaxRecordBytes> records{};
    uint8_t* end = records.data();
    if (header.format_version > 3) end = encode::Polled(end, header.polled);
    events.append(records.data(), encode::Polls(end, header.polls));
  }
  if ((commit & CommitWord::kInCall) != 0) {
    snapshot.open_call = header.open_call;
    TranslateSpecialValues(header, snapshot.open_call->address);
  }
  snapshot.pending = header.pending;
  TranslateSpecialValues(header, snapshot.pending.sending);
  TranslateSpecialValues(header, snapshot.pending.probed.address);

  uint64_t end_ticks = BeginTicks(snapshot.message);
  EventDecoder decoder(EventDecoder::Detail::kCalls);
  decoder.Start(events, end_ticks);
  for (EventBatch batch; !decoder.AtEnd();) {
    constexpr size_t kBatchEvents = 256;
    decoder.Decode(batch, kBatchEvents);
    end_ticks = batch.end_ticks[batch.size - 1];
    snapshot.records +=
        std::count(batch.kinds.data(), batch.kinds.data() + batch.size, EventKind::kCall);
    for (const Polls& polls : batch.polls) snapshot.records += polls.calls;
  }
  if (const uint32_t id = CommitWord::OpenShape(commit); id != 0)
    snapshot.open_shape = static_cast<const Shape&>(decoder.ShapeOf(id));
  WriteChunkEnd(end_ticks, snapshot.records, events.size(), snapshot.message);
}

}  // namespace

std::optional<BufferSnapshot> TakeSnapshot(const Buffer& buffer) {
  const uint64_t commit = __atomic_load_n(&buffer.header.commit, __ATOMIC_ACQUIRE);
  const size_t event_bytes = CommitWord::EventBytes(commit);
  const size_t definition_bytes = CommitWord::DefinitionBytes(commit);
  if (definition_bytes == 0) return std::nullopt;
  if (event_bytes + definition_bytes > buffer.Data().size()) {
    throw DecodeError("the sizes are out of range");
  }

  BufferSnapshot snapshot{.paused = (commit & CommitWord::kPaused) != 0};
  const auto* data = reinterpret_cast<const char*>(buffer.Data().data());
  std::string events(data, event_bytes);
  snapshot.message.assign(data + buffer.Data().size() - definition_bytes, definition_bytes);
  if (buffer.header.content == Content::kActivities) {
    EndActivities(events, snapshot);
  } else {
    EndChunk(buffer.header, commit, events, snapshot);
  }
  snapshot.empty = events.empty();
  snapshot.message += events;
  return snapshot;
}

uint64_t ChecksumOf(const Buffer& buffer) {
  return std::max<uint64_t>(HashBytes({reinterpret_cast<const char*>(&buffer), sizeof buffer}), 1);
}

}  // namespace libprof
