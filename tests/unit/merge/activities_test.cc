// The GPU analyses, on constructed traces that go through the real writer and reader.

#include <gmock/gmock.h>
#include <rapidcheck.h>

#include <deque>

#include "collector/activity_recorder.h"
#include "merge/analyse/activities/host_time.h"
#include "merge/api/session.h"
#include "merge/read/activity_reader.h"
#include "merge/read/load_run.h"
#include "merge/timeline/op_name.h"
#include "proto/format.h"
#include "tests/unit/scratch_folder.h"

namespace libprof {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;
using Kind = ActivityKind;

// Its ticks are the run's nanoseconds. Each rank has one thread.
class Stage {
 public:
  // The GPU of each rank.
  explicit Stage(const std::vector<char>& gpus) {
    for (uint32_t rank = 0; rank < gpus.size(); ++rank) {
      const ProcessInfo process{
          .id = rank + 1, .rank = rank, .world_size = static_cast<uint32_t>(gpus.size())};
      TraceFile& file = files_.emplace_back(folder_.path() / RankStem(rank, 0), process);
      ActivityRecorder status(file, ActivityRecorder::Source::kBatches);
      status.SetStatus({.devices = {{.uuid = std::string(16, gpus[rank])}}, .ended = true});
      status.Flush();
      recorders_.emplace_back(file, ActivityRecorder::Source::kThread);
    }
  }

  void Add(uint32_t rank, const ActivityShape& shape, uint64_t begin, uint64_t end, uint64_t id = 0,
           uint64_t value = 0) {
    recorders_[rank].Add(shape, {begin, end - begin, id, value});
  }

  // The work comes first, since records are in no order.
  void Launch(uint32_t rank, std::string_view kernel, uint64_t called, uint64_t begin,
              uint64_t end) {
    Add(rank, {{.kind = Kind::kKernel}, kernel}, begin, end, ++ids_);
    Add(rank, {{.kind = Kind::kDriverCall}, "cuLaunchKernel"}, called, called + 10, ids_);
  }

  // The operations run in one kernel.
  void Nccl(uint32_t rank, const std::vector<ActivityShape::Numbers>& operations, uint64_t sequence,
            uint64_t called, uint64_t begin, uint64_t end) {
    Launch(rank, "ncclDevKernel", called, begin, end);
    Add(rank, {{.kind = Kind::kNcclLaunch, .member_plus_one = 1, .members = 1}}, called + 11,
        called + 11, ids_, 12);
    for (ActivityShape::Numbers operation : operations) {
      operation.kind = Kind::kNcclOperation;
      operation.member_plus_one = rank + 1;
      operation.members = static_cast<uint32_t>(files_.size());
      operation.communicator = 99;
      Add(rank, {operation}, called + 12, called + 12, ids_, sequence + 1);
    }
  }

  Run Load() {
    recorders_.clear();
    return LoadRun({folder_.path()});
  }

  ActivitySummary Summarise() { return Session(Load()).Analyse({}).summary.activities; }

 private:
  ScratchFolder folder_;
  std::deque<TraceFile> files_;
  std::deque<ActivityRecorder> recorders_;
  uint64_t ids_ = 0;
};

ActivityShape::Numbers Operation(NcclFunction function, uint64_t bytes,
                                 uint32_t peer_plus_one = 0) {
  return {
      .variant = static_cast<uint8_t>(function), .peer_plus_one = peer_plus_one, .bytes = bytes};
}

TEST(DeviceTime, CountsEachMomentOnce) {
  Stage stage({'a'});
  stage.Launch(0, "compute", 10, 100, 300);
  stage.Launch(0, "compute", 20, 150, 200);
  stage.Launch(0, "ncclDevKernel", 30, 250, 500);
  stage.Add(0, {{.kind = Kind::kCopy}}, 450, 530);
  stage.Launch(0, "compute", 40, 600, 700);
  const GpuSummary gpu = *stage.Summarise().gpu;
  EXPECT_THAT(*gpu.devices[0], FieldsAre(300, 200, 0, 30, FieldsAre(70, 0, 0, 0, 0, 0, 0), 50));
  EXPECT_EQ(gpu.Overlap(), 0.2);
  EXPECT_EQ(gpu.without_launch, 1);
}

TEST(DeviceTime, OtherLibrariesCommunicationIsNeitherComputeNorNccls) {
  Stage stage({'a'});
  stage.Launch(0, "compute", 10, 100, 200);
  stage.Launch(0, "kuserbuffers_pushrecv", 20, 150, 400);
  stage.Launch(0, "ncclDevKernel", 30, 300, 350);
  const GpuSummary gpu = *stage.Summarise().gpu;
  EXPECT_THAT(*gpu.devices[0], FieldsAre(100, 50, 150, 0, testing::_, 0));
  EXPECT_EQ(gpu.Overlap(), 0);
}

TEST(CommunicationKernels, AreKnownByTheirOwnNamesAndNotByTheirArguments) {
  const std::map<std::string_view, std::string_view> libraries{
      {"void (anonymous namespace)::two_shot_all_reduce_kernel_inplace<float, 16, 8>(float**)",
       "PyTorch"},
      {"c10d::symmetric_memory::barrier_kernel(unsigned int**, int)", "PyTorch"},
      {"nvshmemi_int64_wait_until_on_stream_kernel(long volatile*, int, long)", "NVSHMEM"},
      {"void deep_ep::internode_ll::dispatch<true, false, 7168>(void*)", "DeepEP"},
      {"void deep_ep::legacy::intranode::combine<__nv_bfloat16, 8>(int)", "DeepEP"},
      {"void vllm::cross_device_reduce_1stage<__half, 2>(vllm::RankData*)", "vLLM"},
      {"void stream_executor::gpu::AllReduceKernelImpl<float>(int)", "XLA"},
      {"void deep_ep::layout::get_dispatch_layout<256, 4, 8>(long const*)", ""},
      {"void deep_ep::elastic::combine_reduce_epilogue_impl<true>(int)", ""},
      {"void moe::dispatch<float>(deep_ep::intranode::Config)", ""},
      {"void at::native::reduce_kernel<512, c10d::symmetric_memory::Sum>(int)", ""},
      {"nvshmemi_init_array_kernel(int*)", ""},
      {"barrier_kernel", ""},
      {"", ""}};
  for (const auto& [name, library] : libraries)
    EXPECT_EQ(CommunicationLibraryOf(name), library) << name;
}

TEST(Launches, ARangeThatEndsInsideALaterOneIsNoLongerOpen) {
  Stage stage({'a'});
  stage.Add(0, {{.kind = Kind::kRange}, "early"}, 10, 100, 901);
  stage.Add(0, {{.kind = Kind::kRange}, "late"}, 50, 300, 902);
  stage.Add(0, {{.kind = Kind::kRange}, "late"}, 150, 250, 903);
  stage.Launch(0, "in both", 60, 1000, 1001);
  stage.Launch(0, "in one twice", 200, 1010, 1030);
  stage.Launch(0, "in none", 400, 1100, 1500);
  const std::vector<GpuSummary::InRange> ranges = stage.Summarise().gpu->ranges;
  ASSERT_EQ(ranges.size(), 2);
  EXPECT_THAT(std::tie(ranges[0].name, ranges[0].time_ns, ranges[0].self_ns),
              FieldsAre("late", 21, 21));
  EXPECT_THAT(std::tie(ranges[1].name, ranges[1].time_ns, ranges[1].self_ns),
              FieldsAre("early", 1, 0));
}

TEST(Launches, AnOpLosesWhatDiffersFromCallToCall) {
  const auto op = [](const std::vector<std::string_view>& ranges) { return XprofOp(ranges); };
  EXPECT_EQ(op({"ProfilerStep#12", "conv2", "aten::mm, seq = 4, op_id = 9"}),
            "ProfilerStep/conv2/aten.mm:");
  EXPECT_EQ(op({"XlaModule:#hlo_module=jit_f,program_id=3#", "Thunk:#name=a,hlo_op=fusion.2#"}),
            "jit_f/fusion.2:");
  EXPECT_EQ(op({"", "7", "layer 7"}), "(no name)/7/layer 7:");
}

TEST(DeviceTime, BlamesIdlenessOnWhatTheLaunchingThreadDid) {
  Stage stage({'a'});
  stage.Launch(0, "first", 10, 100, 200);
  stage.Add(0, {{.kind = Kind::kDriverCall}, "cuCtxSynchronize"}, 30, 240, 900);
  stage.Add(0, {{.kind = Kind::kDriverCall, .thread = 5}, "cuMemFree"}, 240, 1000, 901);
  stage.Launch(0, "second", 1000, 1013, 1100);
  stage.Add(0, {{.kind = Kind::kKernel}, "of a graph"}, 1107, 1200, 902);
  EXPECT_THAT(stage.Summarise().gpu->devices[0]->idle, FieldsAre(3, 10, 0, 40, 760, 0, 7));
}

TEST(DeviceTime, AGpuIsBusyWhileAnyOfItsRanksUsesIt) {
  Stage stage({'a', 'b', 'a'});
  stage.Launch(0, "one", 10, 100, 200);
  stage.Launch(1, "elsewhere", 10, 100, 900);
  stage.Launch(2, "other", 10, 150, 400);
  stage.Launch(0, "one", 20, 450, 500);
  const GpuSummary gpu = *stage.Summarise().gpu;
  ASSERT_EQ(gpu.devices.size(), 2);
  EXPECT_EQ(gpu.devices[0]->compute_ns, 350);
  EXPECT_EQ(gpu.devices[0]->idle.Total(), 50);
}

TEST(Launches, AKernelThatSeemsToBeginBeforeItsCallIsJoinedToIt) {
  Stage stage({'a'});
  stage.Launch(0, "early", 500, 490, 600);
  EXPECT_EQ(stage.Summarise().gpu->without_launch, 0);
}

TEST(CudaTime, KeepsItsTotalWhenItIsThinned) {
  CudaTime time;
  for (int64_t at = 0; at < 1'000'000; at += 10) time.Add(at, at + 3, 3);
  EXPECT_EQ(time.Between(0, 1'000'000), 300'000);
  EXPECT_EQ(time.Between(999'901, 999'990), 26);
}

TEST(Nccl, BandwidthIsFromTheLastArrivalWhichIsChargedWithTheWait) {
  Stage stage({'a', 'b', 'c', 'd'});
  for (uint32_t rank = 0; rank < 4; ++rank) {
    const uint64_t late = rank == 2 ? 700 : 0;
    for (uint64_t step = 0; step < 300; ++step) {
      const uint64_t at = 10'000 * (step + 1);
      stage.Nccl(rank, {Operation(NcclFunction::kAllReduce, 4000)}, step, at, at + 100 + late,
                 at + 1800);
    }
    stage.Nccl(rank, {Operation(NcclFunction::kAllGather, 1000)}, 0, 100, 200 + rank, 703);
  }
  const NcclSummary nccl = *stage.Summarise().nccl;
  EXPECT_THAT(
      nccl.rows,
      ElementsAre(FieldsAre(NcclFunction::kAllReduce, 4, 4000, 4000, FieldsAre(300, 1'200'000, 0),
                            FieldsAre(300, 1'200'000, 300'000), 4e9, 6e9),
                  FieldsAre(NcclFunction::kAllGather, 4, 4000, 4000, FieldsAre(1, 4000, 0),
                            FieldsAre(1, 4000, 500), 8e9, 6e9)));
  EXPECT_THAT(nccl.latecomers, ElementsAre(FieldsAre(2, 300, 300 * 3 * 700), FieldsAre(3, 1, 6)));
  EXPECT_EQ(nccl.matched, 301);
}

TEST(Nccl, AnExchangeInOneKernelRunsBothWaysAtOnceAndWaitsOnce) {
  Stage stage({'a', 'b'});
  for (const uint32_t rank : {0, 1}) {
    const uint32_t peer_plus_one = 2 - rank;
    stage.Nccl(rank,
               {Operation(NcclFunction::kSend, 1000, peer_plus_one),
                Operation(NcclFunction::kReceive, 1000, peer_plus_one)},
               0, 10, 100 + 400 * rank, 1000);
  }
  const NcclSummary nccl = *stage.Summarise().nccl;
  ASSERT_EQ(nccl.rows.size(), 1);
  EXPECT_EQ(nccl.rows[0].bus_bytes_per_s, 2e9);
  EXPECT_THAT(nccl.latecomers, ElementsAre(FieldsAre(1, 2, 400)));
}

TEST(Nccl, ACollectiveThatAMemberNeverReachedIsUnmatchedAndBlamesNobody) {
  Stage stage({'a', 'b'});
  stage.Nccl(0, {Operation(NcclFunction::kAllReduce, 8)}, 0, 10, 100, 200);
  stage.Nccl(1, {Operation(NcclFunction::kBroadcast, 8)}, 0, 10, 150, 200);
  const NcclSummary nccl = *stage.Summarise().nccl;
  EXPECT_EQ(nccl.matched, 0);
  EXPECT_EQ(nccl.unmatched, 2);
  EXPECT_THAT(nccl.latecomers, ElementsAre());
}

// One launch of a graph whose capture holds a kernel on each of `communicators`, in groups of calls
// with those numbers. The kernels begin in the order of `nodes`. Returns how many have operations.
uint64_t TimedInGraph(const std::vector<uint64_t>& communicators,
                      const std::vector<uint64_t>& groups, const std::vector<uint64_t>& nodes) {
  Stage stage({'a'});
  for (uint64_t at = 0; at < nodes.size(); ++at) {
    ActivityShape::Numbers operation = Operation(NcclFunction::kAllReduce, 8);
    operation.kind = Kind::kNcclOperation;
    operation.graph = kUnknownCapture + 1;
    operation.members = operation.member_plus_one = 1;
    operation.communicator = communicators[at];
    stage.Add(0, {operation}, 10 + at, 10 + at, groups[at] << kNcclGroupShift | at,
              kFirstCaptured + at + 1);
    stage.Add(0, {{.kind = Kind::kKernel, .graph = 5}, "ncclDevKernel"}, 100 * (at + 1),
              100 * (at + 2), 900, nodes[at]);
  }
  return stage.Summarise().nccl->rows.at(0).timed.count;
}

TEST(NcclGraphs, SeveralCommunicatorsAreTiedOnlyByNodesThatFit) {
  EXPECT_EQ(TimedInGraph({1, 1, 2}, {1, 2, 3}, {9, 4, 6}), 3);
  EXPECT_EQ(TimedInGraph({1, 1, 2}, {1, 2, 3}, {9, 6, 4}), 0) << "a communicator out of order";
  EXPECT_EQ(TimedInGraph({1, 1, 2}, {1, 2, 2}, {4, 6, 9}), 0) << "two communicators in one group";
  EXPECT_EQ(TimedInGraph({1, 1, 2}, {1, 2, 3}, {0, 0, 0}), 0) << "a trace with no nodes";
  EXPECT_EQ(TimedInGraph({1, 1, 1}, {1, 2, 3}, {0, 0, 0}), 3);
}

TEST(Activities, ComeBackWholeAndInOrderOfTime) {
  EXPECT_TRUE(rc::check([] {
    using Entry = std::tuple<uint64_t, uint64_t, uint64_t, uint64_t, std::string>;
    const auto time = rc::gen::inRange<uint64_t>(0, uint64_t{1} << 40);
    const auto any = rc::gen::arbitrary<uint64_t>();
    const auto name = rc::gen::map(rc::gen::inRange<size_t>(0, kMaxActivityTextBytes),
                                   [](size_t length) { return std::string(length, 'n'); });
    auto written =
        *rc::gen::container<std::vector<Entry>>(rc::gen::tuple(time, time, any, any, name));
    Stage stage({'a'});
    for (const auto& [begin, length, id, value, text] : written) {
      stage.Add(0, {{.kind = Kind::kMark}, text}, begin, begin + length, id, value);
    }
    const libprof::Run run = stage.Load();
    ReadContext context(run.catalog);
    ActivityReader reader(run.ranks[0], context);
    std::vector<Entry> read;
    for (RunActivity own; reader.Next(own);) {
      if (!read.empty()) RC_ASSERT(std::get<0>(read.back()) <= own.begin_ticks);
      read.emplace_back(own.begin_ticks, own.end_ticks - own.begin_ticks, own.id, own.value,
                        context.catalog.text(own.name));
    }
    std::ranges::sort(written);
    std::ranges::sort(read);
    RC_ASSERT(read == written);
  }));
}

}  // namespace
}  // namespace libprof
