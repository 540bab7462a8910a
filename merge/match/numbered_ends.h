#pragma once

#include <tsl/robin_map.h>

#include <functional>
#include <vector>

#include "merge/model/edges.h"

namespace libprof {

// Pairs the ends of messages by the numbers that the recorder gave them, for traces with gaps.
//
// Two ends after which the sender's number equals the receiver's mark a point at which both had
// seen the same messages. With a counter for each tag, they are one message. Where tags share a
// counter, messages may have overtaken each other before that point. So both sides are followed
// back from it, for as long as neither lacks an end, and the nth last send with a tag is the nth
// last receive.
class NumberedEnds {
 public:
  using Paired = std::function<void(const MessageEnd& send, const MessageEnd& receive)>;
  using Unpaired = std::function<void(Side, const MessageEnd&)>;

  NumberedEnds(Paired paired, Unpaired unpaired)
      : paired_(std::move(paired)), unpaired_(std::move(unpaired)) {}

  void Add(Side side, const MessageEnd& end, uint64_t number);
  // Gives up on all that still wait.
  void Finish();

 private:
  struct Key {
    Channel counter;  // With the lowest of the tags that share it.
    uint64_t number_after;

    bool operator==(const Key&) const = default;
  };
  struct KeyHash {
    size_t operator()(const Key& key) const noexcept {
      return Scatter()(Channel::Hash()(key.counter) + key.number_after);
    }
  };
  struct Waiting {
    Side side;
    MessageEnd end;
  };

  // Adds to `ends`, which has one, those that came before it, latest first.
  void TakeEarlier(Side side, Key key, std::vector<MessageEnd>& ends);
  void PairByTag(std::vector<MessageEnd>& sends, std::vector<MessageEnd>& receives) const;

  Paired paired_;
  Unpaired unpaired_;
  tsl::robin_map<Key, Waiting, KeyHash> waiting_;
  std::vector<MessageEnd> sends_;
  std::vector<MessageEnd> receives_;
};

}  // namespace libprof
