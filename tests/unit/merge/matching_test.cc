#include <gmock/gmock.h>
#include <rapidcheck.h>

#include <numeric>
#include <random>

#include "merge/match/matcher.h"
#include "merge/match/receive_order.h"

namespace libprof {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::Pair;

// Rank 0 receives from ranks 1 and 2. An end's size stands for which message it is.
class Scene final : public ShardObserver {
 public:
  explicit Scene(bool gaps) : run_(RunOf(gaps)) {}

  static MessageEnd End(int32_t from, int32_t tag, uint64_t bytes,
                        std::optional<uint32_t> number = {}) {
    return {.channel = {1, from, 0, tag}, .bytes = bytes, .number = number};
  }

  void Send(const MessageEnd& end) { matcher_.AddSend(end); }
  void Post(uint64_t request, const MessageEnd& end, int64_t begin_ns, int64_t end_ns) {
    receives.Post({request, end.channel, {1, 0, begin_ns, end_ns}, 0, end.bytes});
  }
  void Complete(uint64_t request, MessageEnd end) { receives.Complete(request, end); }
  void AddBlocking(MessageEnd end, int64_t begin_ns) { receives.AddBlocking(end, begin_ns); }

  void Finish() {
    receives.Finish();
    matcher_.Finish();
  }

  void OnMessage(const MessageEnd& send, const MessageEnd& receive) override {
    pairs.emplace_back(send.bytes, receive.bytes);
  }
  void OnUnmatched(Side side, const MessageEnd& end) override {
    unmatched.emplace_back(side, end.bytes);
  }

 private:
  static Run RunOf(bool gaps) {
    Run run;
    for (uint32_t rank = 0; rank < 3; ++rank)
      run.ranks.push_back({.process = {.rank = rank}, .has_gaps = gaps});
    return run;
  }

  const Run run_;
  const Peers peers_{run_};
  const std::array<ShardObserver*, 1> observers_{this};
  Matcher matcher_{run_, peers_, observers_};

 public:
  ReceiveOrder receives{[this](const MessageEnd& end) { matcher_.AddReceive(end); }};
  std::vector<std::pair<uint64_t, uint64_t>> pairs;
  std::vector<std::pair<Side, uint64_t>> unmatched;
};

// Receives with any wildcards, posted in the order that their messages are sent, and completed in
// any order.
TEST(Matching, PairsByPostingOrderWhateverTheOrderOfCompletion) {
  EXPECT_TRUE(rc::check([](uint64_t seed, bool by_number) {
    const auto count = *rc::gen::inRange<uint64_t>(0, 200);
    std::mt19937_64 random(seed);
    Scene scene(by_number);
    std::map<Channel, uint32_t> sent;
    std::map<Channel, uint32_t> completed;
    std::vector<MessageEnd> open;
    int64_t now = 0;
    const auto complete_one = [&] {
      std::swap(open[random() % open.size()], open.back());
      open.back().number = completed[open.back().channel]++;
      scene.Complete(open.back().bytes, open.back());
      open.pop_back();
    };
    for (uint64_t id = 1; id <= count; ++id, now += 2) {
      MessageEnd end =
          Scene::End(1 + static_cast<int>(random() % 2), static_cast<int>(random() % 2), id);
      end.number = sent[end.channel]++;
      scene.Send(end);
      if (random() % 4 == 0) {
        end.number = completed[end.channel]++;
        scene.AddBlocking(end, now);
        continue;
      }
      open.push_back(end);
      if (random() % 3 == 0) end.channel.from = kAnyPeer;
      if (random() % 3 == 0) end.channel.tag = kAnyTag;
      scene.Post(id, end, now, now + 1);
      while (!open.empty() && random() % 3 == 0) complete_one();
    }
    while (!open.empty()) complete_one();
    RC_ASSERT(scene.pairs.size() == count);
    for (const auto& [send, receive] : scene.pairs) RC_ASSERT(send == receive);
  }));
}

TEST(Matching, ACancelledReceiveTakesNoMessage) {
  Scene scene(false);
  scene.Send(Scene::End(1, 0, 10));
  scene.Post(1, Scene::End(1, 0, 0), 0, 1);
  scene.AddBlocking(Scene::End(1, 0, 10), 2);
  EXPECT_THAT(scene.pairs, IsEmpty());
  scene.receives.Cancel(1);
  EXPECT_THAT(scene.pairs, ElementsAre(Pair(10, 10)));
}

TEST(Matching, AReceiveThatNeverCompletedStillTookItsMessage) {
  Scene scene(false);
  scene.Send(Scene::End(1, 0, 10));
  scene.Send(Scene::End(1, 0, 20));
  scene.Post(1, Scene::End(1, 0, 99), 0, 1);
  scene.AddBlocking(Scene::End(1, 0, 20), 2);
  scene.Post(2, Scene::End(2, 0, 98), 3, 4);
  scene.Finish();
  EXPECT_THAT(scene.pairs, ElementsAre(Pair(10, 99), Pair(20, 20)));
  EXPECT_THAT(scene.unmatched, ElementsAre(Pair(Side::kReceive, 98)));
}

TEST(Matching, AWildcardThatTookAMessageUnseenStopsItsChannels) {
  Scene scene(false);
  scene.Send(Scene::End(1, 0, 10));
  scene.Send(Scene::End(1, 0, 20));
  scene.Send(Scene::End(1, 1, 30));
  scene.Post(1, Scene::End(kAnyPeer, 0, 99), 0, 1);
  scene.Complete(1, Scene::End(kAnyPeer, 0, 99));
  scene.AddBlocking(Scene::End(1, 0, 20), 2);
  scene.AddBlocking(Scene::End(1, 1, 30), 3);
  scene.Finish();
  EXPECT_THAT(scene.pairs, ElementsAre(Pair(30, 30)));
}

TEST(Matching, PostingsThatOverlapKeepTheOrderOfCompletion) {
  Scene scene(false);
  scene.Send(Scene::End(1, 0, 10));
  scene.Send(Scene::End(1, 0, 20));
  scene.Post(1, Scene::End(1, 0, 0), 0, 50);
  scene.Post(2, Scene::End(1, 0, 0), 10, 20);
  scene.Complete(2, Scene::End(1, 0, 10));
  scene.Complete(1, Scene::End(1, 0, 20));
  EXPECT_THAT(scene.pairs, ElementsAre(Pair(10, 10), Pair(20, 20)));
}

// In the gap, the receive of message 1 overtook request 5, which is waiting for message 0.
TEST(Matching, AfterAGapNothingIsGuessed) {
  Scene scene(true);
  for (uint32_t number = 0; number < 3; ++number) scene.Send(Scene::End(1, 0, number, number));
  scene.Send(Scene::End(2, 0, 30));
  scene.receives.Resume(0);
  scene.receives.Reopen(5, Scene::End(1, 0, 0).channel, 0, 0);
  scene.AddBlocking(Scene::End(1, 0, 2, 1), 100);
  scene.Complete(5, Scene::End(1, 0, 0, 2));
  scene.AddBlocking(Scene::End(2, 0, 30, 0), 200);
  scene.Finish();
  EXPECT_THAT(scene.pairs, ElementsAre(Pair(2, 2)));
  EXPECT_EQ(scene.unmatched.size(), 5U);
}

}  // namespace
}  // namespace libprof
