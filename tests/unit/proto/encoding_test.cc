#include <gmock/gmock.h>
#include <rapidcheck.h>

#include "proto/event_decoder.h"
#include "proto/event_encoder.h"
#include "proto/framing.h"

namespace libprof {
namespace {

using testing::ElementsAre;

// The example in docs/development/trace-format.md.
TEST(Encoding, AShapeAndItsCallsHaveTheDocumentedBytes) {
  std::array<uint8_t, 3 * encode::kMaxRecordBytes> bytes{};
  uint8_t* end = encode::DefineShape(
      bytes.data(),
      {.site = 1, .action = Action::kSend, .communicator = 1, .peer = 3, .tag = 7, .bytes = 8});
  end = encode::Call(end, kNewestShape, 5, 40);
  end = encode::Call(end, 1, 300, 41);
  EXPECT_THAT(std::vector(bytes.data(), end),
              ElementsAre(0x04, 1, 1, 1, 7, 9, 9, 0x01, 5, 40, 0x03, 0xac, 0x02, 41));
}

TEST(Encoding, ArbitraryBytesDecodeOrAreRefused) {
  size_t events = 0;
  size_t refusals = 0;
  EXPECT_TRUE(rc::check([&] {
    const auto tail =
        *rc::gen::container<std::string>(rc::gen::cast<char>(rc::gen::inRange(-2, 48)));
    const std::string stream = "\x04\x01\x12\x01\x07\x09\x09\x01\x05\x28" + tail;
    EventDecoder decoder;
    try {
      decoder.Start(stream, 0);
      for (EventBatch batch; !decoder.AtEnd(); ++events) {
        decoder.Decode(batch, 1);
        RC_ASSERT(batch.size == 1U && batch.begin_ticks[0] <= batch.end_ticks[0]);
      }
    } catch (const DecodeError&) {
      ++refusals;
    }
  }));
  EXPECT_GT(events, 0U);
  EXPECT_GT(refusals, 0U);
}

TEST(Encoding, TimesOfEveryLengthComeBack) {
  std::vector<uint64_t> durations;
  std::string stream = "\x04\x01\x12\x01\x07\x09\x09";
  for (int bits = 0; bits < 56; ++bits) {
    for (const uint64_t ticks : {(uint64_t{1} << bits) - 1, uint64_t{1} << bits}) {
      std::array<uint8_t, encode::kMaxRecordBytes> bytes{};
      stream.append(bytes.data(), encode::Call(bytes.data(), 1, 0, ticks));
      durations.push_back(ticks);
    }
  }
  EventDecoder decoder;
  decoder.Start(stream, 0);
  EventBatch batch;
  decoder.Decode(batch, durations.size());
  ASSERT_EQ(batch.size, durations.size());
  for (size_t at = 0; at < batch.size; ++at)
    EXPECT_EQ(batch.end_ticks[at] - batch.begin_ticks[at], durations[at]);
}

TEST(Framing, AFrameHoldsItsPiecesJoined) {
  std::string frame;
  AppendFrame(FrameKind::kChunk, {"ab", "", std::string(300, 'c')}, frame);
  EXPECT_EQ(FrameSize(frame), frame.size());
  const std::optional<FrameView> view = ParseFrame(frame);
  ASSERT_TRUE(view);
  EXPECT_EQ(view->kind, FrameKind::kChunk);
  EXPECT_EQ(view->message, "ab" + std::string(300, 'c'));
}

TEST(Framing, EveryFlippedBitIsNoticed) {
  std::string frame;
  AppendFrame(FrameKind::kEnding, {"content"}, frame);
  for (size_t bit = 0; bit < 8 * frame.size(); ++bit) {
    std::string damaged = frame;
    damaged[bit / 8] = static_cast<char>(damaged[bit / 8] ^ 1 << bit % 8);
    EXPECT_FALSE(ParseFrame(damaged)) << "bit " << bit;
  }
}

}  // namespace
}  // namespace libprof
