// How CallRecorder defines shapes, and lets them vary. shape_table.h says why.

#include "collector/call_recorder.h"
#include "collector/guards.h"

namespace libprof {
namespace {

// In each chunk, a family may define kFreeShapes shapes. It may define more only while it has at
// least kCallsForShape calls for each shape. Otherwise it changes to one shape that varies.
constexpr uint32_t kFreeShapes = 256;
constexpr uint64_t kCallsForShape = 3;
// After this many chunks, a varying family tries again whether its shapes repeat.
constexpr uint32_t kVaryingChunks = 16;

Shape ShapeOf(const ShapeKey& key, const OperationChannel& channel, uint32_t site) noexcept {
  return {.site = site,
          .action = key.action(),
          .flags = key.flags(),
          .communicator = key.communicator(),
          .peer = channel.peer,
          .tag = channel.tag,
          .bytes = key.bytes,
          .received_bytes = key.received_bytes};
}

}  // namespace

ShapeTable::Family& CallRecorder::DefineFamily(const ShapeKey& key) {
  const ErrnoGuard errno_guard;
  const uint32_t site = sites_.Intern(*key.function, key.return_address, new_definitions_);
  if (site >= totals_.size()) {
    totals_.resize(site + 1);
    frame_totals_.reserve(totals_.capacity());
  }
  if (!new_definitions_.empty()) StoreDefinitions();
  ShapeTable::Family& family = shapes_.AddFamily(key);
  return family = {.chunk_stamp = chunk_stamp_,
                   .site = site,
                   .varying_chunks = std::max(family.varying_chunks, 1U) - 1};
}

const ShapeId& CallRecorder::DefineRepeating(const ShapeKey& key, const OperationChannel& channel,
                                             ShapeTable::Family& family) noexcept {
  if (family.shapes >= kFreeShapes && totals_[family.site].count < kCallsForShape * family.shapes) {
    family.varying_chunks = kVaryingChunks;
    return Vary(key, channel, family);
  }
  ++family.shapes;
  cursor_ = encode::DefineShape(cursor_, ShapeOf(key, channel, family.site));
  return shapes_.Add(key, {CounterIn(channel), static_cast<uint16_t>(++shape_count_),
                           static_cast<uint16_t>(family.site), chunk_stamp_});
}

const ShapeId& CallRecorder::Vary(const ShapeKey& key, const OperationChannel& channel,
                                  ShapeTable::Family& family) noexcept {
  auto& last = family.last;
  const auto take = [&](size_t at, uint64_t value) {
    differences_[at] = value - std::exchange(last[at], value);
  };
  take(0, static_cast<uint64_t>(channel.peer));
  take(1, static_cast<uint64_t>(channel.tag));
  take(2, key.bytes);
  take(3, key.received_bytes);
  const auto bit = [&](size_t at) { return differences_[at] != 0 ? 1 << at : 0; };
  const auto varies = static_cast<uint8_t>(family.varies | bit(0) | bit(1) | bit(2) | bit(3));
  if (varies != family.varies || family.varying == 0) [[unlikely]] {
    family.varies = family.varying != 0 ? varies : 0;
    family.varying = ++shape_count_;
    cursor_ = encode::DefineShape(cursor_, ShapeOf(key, channel, family.site));
    cursor_ = encode::Record(cursor_, Opcode::kVaries, family.varies);
    differences_ = {};
  }
  varied_family_ = &family;
  varied_.counter = CounterIn(channel);
  varied_.chunk_stamp = chunk_stamp_;
  varied_.id = static_cast<uint16_t>(family.varying);
  varied_.site = static_cast<uint16_t>(family.site);
  return varied_;
}

uint8_t* CallRecorder::WriteDifferences(uint8_t* out) noexcept {
  const uint8_t varies = varied_family_->varies;
  if ((varies & kPeerVaries) != 0) out = encode::Difference(out, 0, differences_[0]);
  if ((varies & kTagVaries) != 0) out = encode::Difference(out, 0, differences_[1]);
  if ((varies & kBytesVary) != 0) out = encode::Difference(out, 0, differences_[2]);
  if ((varies & kReceivedBytesVary) != 0) out = encode::Difference(out, 0, differences_[3]);
  return out;
}

}  // namespace libprof
