#pragma once

#include <functional>
#include <numeric>
#include <optional>

#include "merge/base/scratch_list.h"

namespace libprof {

inline constexpr size_t kSampledKeyStride = 256;

// Sorts a ScratchList whose records arrive nearly in order. It sorts each block before writing it,
// and reads the list again only if the blocks turn out to overlap. `Rules` has:
//
//   Key(record)             by which they are sorted
//   Combine(kept, other)    for two with one key, whichever came first
//   Follows(last, next)     whether `next` may stand after `last` as it is
//   Trim(last, next)        otherwise makes it so, or returns false to drop it
template <typename Record, typename Rules>
class SortedList {
 public:
  using Key = decltype(Rules::Key(Record()));

  // Lists that fill alike should have different phases, so that their samples are spread out.
  explicit SortedList(const ListStore& store, size_t phase = 0)
      : list_(store), next_sample_(phase % kSampledKeyStride) {}

  // After Finish: the keys of about one record in every kSampledKeyStride.
  const std::vector<Key>& sampled_keys() const { return sampled_keys_; }

  void Add(const Record& record) {
    if (!pending_.empty() && Rules::Key(pending_.back()) == Rules::Key(record))
      return Rules::Combine(pending_.back(), record);
    pending_.push_back(record);
    // The newest third stays, for the sake of those that come late.
    if (2 * pending_.size() >= 3 * list_.BlockRecords()) Spill();
  }

  ScratchList<Record> Finish() {
    Sort(pending_);
    if (!pending_.empty()) NoteBlock(pending_);
    for (const Record& record : pending_) list_.Add(record);
    pending_ = std::vector<Record>();
    return is_in_order_ ? std::move(list_) : Merged();
  }

 private:
  static void Sort(std::vector<Record>& records) {
    const auto is_before = [](const Record& one, const Record& other) {
      return Rules::Key(one) < Rules::Key(other);
    };
    if (std::ranges::adjacent_find(records, std::not_fn(is_before)) == records.end()) return;
    if (!std::ranges::is_sorted(records, is_before)) std::ranges::stable_sort(records, is_before);
    size_t kept = 0;
    for (const Record& record : records) {
      if (kept != 0 && Rules::Key(records[kept - 1]) == Rules::Key(record)) {
        Rules::Combine(records[kept - 1], record);
      } else {
        records[kept++] = record;
      }
    }
    records.resize(kept);
  }

  [[gnu::noinline]] void Spill() {
    Sort(pending_);
    const size_t count = pending_.size() * 2 / 3;
    if (2 * count < list_.BlockRecords()) return;
    const std::span block = std::span(pending_).first(count);
    NoteBlock(block);
    list_.AddBlock(block);
    pending_.erase(pending_.begin(), pending_.begin() + static_cast<ptrdiff_t>(count));
  }

  void NoteBlock(std::span<const Record> block) {
    first_keys_.push_back(Rules::Key(block.front()));
    const auto clash = [](const Record& last, const Record& next) {
      return !Rules::Follows(last, next);
    };
    is_in_order_ = is_in_order_ && (!last_ || Rules::Follows(*last_, block.front())) &&
                   std::ranges::adjacent_find(block, clash) == block.end();
    last_ = block.back();
    for (; next_sample_ < block.size(); next_sample_ += kSampledKeyStride)
      sampled_keys_.push_back(Rules::Key(block[next_sample_]));
    next_sample_ -= block.size();
  }

  // It holds only the blocks that overlap.
  ScratchList<Record> Merged() {
    // The last records may have made two blocks.
    first_keys_.resize(list_.Blocks(), first_keys_.back());
    std::vector<size_t> order(first_keys_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](size_t block) { return first_keys_[block]; });
    ScratchList<Record> merged(list_.store());
    std::vector<Record> block;
    std::vector<Record> held;
    std::optional<Record> last;
    for (size_t at = 0; at < order.size(); ++at) {
      list_.Read(order[at], block);
      const auto middle = held.insert(held.end(), block.begin(), block.end());
      std::ranges::inplace_merge(held, middle, {}, Rules::Key);
      Sort(held);
      const auto end = at + 1 < order.size() ? std::ranges::lower_bound(
                                                   held, first_keys_[order[at + 1]], {}, Rules::Key)
                                             : held.end();
      for (Record& record : std::span(held.begin(), end)) {
        if (last && !Rules::Follows(*last, record) && !Rules::Trim(*last, record)) continue;
        merged.Add(last.emplace(record));
      }
      held.erase(held.begin(), end);
    }
    return merged;
  }

  std::vector<Record> pending_;
  ScratchList<Record> list_;
  std::vector<Key> first_keys_;  // By block.
  std::optional<Record> last_;
  bool is_in_order_ = true;
  size_t next_sample_;
  std::vector<Key> sampled_keys_;
};

}  // namespace libprof
