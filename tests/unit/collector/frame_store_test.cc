#include "collector/frame_store.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "collector/process_trace.h"
#include "merge/model/run.h"
#include "merge/read/load_run.h"
#include "merge/read/messages.h"
#include "proto/message_writer.h"
#include "tests/unit/scratch_folder.h"

namespace libprof {
namespace {

// Each frame has one call, and bytes that stand for its events.
class StoreOfCalls {
 public:
  StoreOfCalls(bool summary_mode, uint64_t spare_files, uint64_t size_limit = uint64_t{1} << 20) {
    ProcessInfo process = DescribeProcess();
    process.world_size = 1;
    process.mpi_abi = "test";
    process.size_limit = size_limit;
    process.summary_mode = summary_mode;
    store_.emplace(folder_.path() / "rank-0", process, spare_files);
  }

  FrameStore& store() { return *store_; }

  void AddCall(size_t bytes) {
    std::string message;
    WriteChunkStart({.sequence = calls_, .calls_before = calls_}, message);
    WriteChunkEnd(1, 1, bytes, message);
    const FrameTotal total{{.name = "MPI_Send"}, {.count = 1}};
    store_->Append(FrameKind::kChunk, {message, std::string(bytes, '\0')}, {&total, 1});
    store_->records(FrameKind::kChunk) = ++calls_;
  }

  void AddNote() {
    std::string message;
    WriteNote({NoteInfo::Kind::kBypass, std::to_string(notes_++)}, message);
    store_->Keep(FrameKind::kNote, {message});
  }

  // A reader that has found the chunks in their segments still gets them afterwards.
  void FoldUnderReader() {
    const RankTrace rank = LoadRun({folder_.path()}).ranks.at(0);
    store_->KeepTotals();
    store_->Consolidate({}, /*on_network=*/false);
    RC_ASSERT(std::ranges::distance(std::filesystem::directory_iterator(folder_.path())) == 1);
    for (const ThreadTrace& thread : rank.threads) {
      for (const ChunkEntry& chunk : thread.chunks)
        RC_ASSERT(ReadMessage<pb::Chunk>(rank.path, chunk.frame).sequence() == chunk.sequence);
    }
  }

  void RequireEachOnce() {
    const RankTrace rank = LoadRun({folder_.path()}).ranks.at(0);
    uint64_t calls = rank.dropped ? rank.dropped->calls : 0;
    for (const ThreadTrace& thread : rank.threads) calls += thread.chunks.size();
    RC_ASSERT(calls == calls_);
    RC_ASSERT(rank.lost_calls == 0U);
    RC_ASSERT(rank.notes.size() == notes_);
  }

 private:
  ScratchFolder folder_;
  std::optional<FrameStore> store_;
  uint64_t calls_ = 0;
  uint64_t notes_ = 0;
};

RC_GTEST_PROP(FrameStore, KeepsToItsRoomAndCountsEachCallOnce, (bool summary_mode)) {
  constexpr uint64_t kSlackBytes = 8192;  // For the frames that are never dropped.
  const auto spare_files = *rc::gen::element<uint64_t>(0, 2, 3, 100);
  StoreOfCalls calls(summary_mode, spare_files);
  uint64_t room = uint64_t{1} << 20;
  for (int round = *rc::gen::inRange(1, 8); round > 0; --round) {
    const auto bytes = *rc::gen::element<size_t>(100, 9000, 60'000);
    for (int left = *rc::gen::inRange(0, 40); left > 0; --left) calls.AddCall(bytes);
    calls.AddNote();
    RC_ASSERT(calls.store().bytes() <= room + room / 2 + kSlackBytes);
    room = *rc::gen::element<uint64_t>(0, 50'000, 200'000, 600'000, uint64_t{1} << 20);
    calls.store().SetRoom(room);
    RC_ASSERT(calls.store().bytes() <= room + room / 4 + kSlackBytes);
    // With no file for them, the totals wait for the end.
    if (spare_files == 0) calls.store().KeepTotals();
    calls.RequireEachOnce();
  }
  calls.FoldUnderReader();
  calls.RequireEachOnce();
}

// Segments this long are not held in a reader's memory.
RC_GTEST_PROP(FrameStore, MovesLongSegmentsUnderAReader, ()) {
  constexpr uint64_t kLimit = uint64_t{3} << 20;
  StoreOfCalls calls(/*summary_mode=*/false, /*spare_files=*/2, kLimit);
  for (int left = *rc::gen::inRange(0, 30) + 36; left > 0; --left) calls.AddCall(60'000);
  calls.FoldUnderReader();
  calls.RequireEachOnce();
}

}  // namespace
}  // namespace libprof
