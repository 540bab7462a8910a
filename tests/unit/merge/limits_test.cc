// Frames with right checksums, at and past the reader's limits.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <fstream>

#include "merge/base/error.h"
#include "merge/model/run.h"
#include "merge/read/load_run.h"
#include "proto/format.h"
#include "proto/framing.h"
#include "proto/trace.pb.h"
#include "tests/unit/scratch_folder.h"

namespace libprof {
namespace {

using testing::HasSubstr;

// The warnings of a trace with that one frame, or its refusal.
std::string Refusal(FrameKind kind, const std::string& message, uint32_t ranks = 1) {
  pb::Process process;
  process.set_world_size(ranks);
  std::string trace;
  AppendFileHeader(trace);
  AppendFrame(FrameKind::kProcess, {process.SerializeAsString()}, trace);
  AppendFrame(kind, {message}, trace);
  AppendFrame(FrameKind::kEnding, {}, trace);
  const ScratchFolder folder;
  std::ofstream(folder.path() / "rank-0.trace.pb") << trace;
  try {
    const std::vector<std::string> warnings = LoadRun({folder.path()}).warnings;
    return warnings.empty() ? "" : warnings.front();
  } catch (const Error& error) {
    return error.what();
  }
}

TEST(Limits, Names) {
  pb::Chunk chunk;
  std::string& path = *chunk.add_modules()->mutable_path();
  path.resize(kMaxNameBytes, 'x');
  EXPECT_EQ(Refusal(FrameKind::kChunk, chunk.SerializeAsString()), "");
  path += 'x';
  EXPECT_THAT(Refusal(FrameKind::kChunk, chunk.SerializeAsString()),
              HasSubstr("limit of 4.00 KiB for a name"));

  pb::Activities activities;
  std::string& text = *activities.add_texts()->mutable_text();
  text.resize(kMaxActivityTextBytes, 'x');
  EXPECT_EQ(Refusal(FrameKind::kActivities, activities.SerializeAsString()), "");
  text += 'x';
  EXPECT_THAT(Refusal(FrameKind::kActivities, activities.SerializeAsString()),
              HasSubstr("limit of 16.0 KiB"));
}

TEST(Limits, Definitions) {
  pb::Chunk chunk;
  for (size_t i = 0; i < kMaxChunkDefinitions; ++i) chunk.add_sites();
  EXPECT_EQ(Refusal(FrameKind::kChunk, chunk.SerializeAsString()), "");
  chunk.add_sites();
  EXPECT_THAT(Refusal(FrameKind::kChunk, chunk.SerializeAsString()),
              HasSubstr("limit of 16,384 definitions"));
}

TEST(Limits, FrameSize) {
  pb::Chunk chunk;
  chunk.mutable_events()->resize(kMaxFrameBytes);
  EXPECT_THAT(Refusal(FrameKind::kChunk, chunk.SerializeAsString()),
              HasSubstr("4.00 MiB of it were left out"));
}

TEST(Limits, NestedMessages) {
  constexpr char kStartGroup = 2 << 3 | 3;
  EXPECT_THAT(Refusal(FrameKind::kChunk, std::string(1'000'000, kStartGroup)),
              HasSubstr("is damaged"));
}

TEST(Limits, Ranks) {
  EXPECT_THAT(Refusal(FrameKind::kChunk, "", kMaxRanks + 1), HasSubstr("the limit is 16,777,216"));
}

}  // namespace
}  // namespace libprof
