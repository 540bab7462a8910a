#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <vector>

#include "merge/base/scratch.h"

namespace libprof {

// What some lists share: their room on disk, and how much each may hold in memory.
struct ListStore {
  // For that many lists that fill side by side.
  explicit ListStore(size_t lists = 1)
      : block_bytes(std::clamp<size_t>((size_t{4} << 20) / std::max<size_t>(lists, 1), 2 << 10,
                                       64 << 10)) {}

  size_t block_bytes;
  std::shared_ptr<Scratch> scratch = std::make_shared<Scratch>();
};

// A list of any length, of which one block is in memory. Threads may fill different lists at once.
template <typename Record>
class ScratchList {
 public:
  static_assert(std::is_trivially_copyable_v<Record>);

  // Reads from either end. Nothing may be added to the list meanwhile.
  class Reader {
   public:
    Reader(const ScratchList& list, bool backwards) : list_(&list), backwards_(backwards) {}

    // Null at the end. Valid until the next Peek after a Pop.
    const Record* Peek() { return next_ < block_.size() || Load() ? &block_[next_] : nullptr; }
    void Pop() { ++next_; }

    // For a range-based loop.
    struct Iterator {
      Reader* reader;

      const Record& operator*() const { return *reader->Peek(); }
      void operator++() const { reader->Pop(); }
      bool operator==(std::default_sentinel_t /*end*/) const { return reader->Peek() == nullptr; }
    };
    Iterator begin() { return {this}; }
    static std::default_sentinel_t end() { return {}; }

   private:
    [[gnu::noinline]] bool Load() {
      const size_t blocks = list_->Blocks();
      next_ = 0;
      if (loaded_ == blocks) {
        block_ = std::vector<Record>();
        return false;
      }
      list_->Read(backwards_ ? blocks - 1 - loaded_ : loaded_, block_);
      if (backwards_) std::ranges::reverse(block_);
      ++loaded_;
      return true;
    }

    const ScratchList* list_;
    bool backwards_;
    std::vector<Record> block_;
    size_t next_ = 0;
    size_t loaded_ = 0;
  };

  ScratchList() : ScratchList(ListStore()) {}
  explicit ScratchList(ListStore store) : store_(std::move(store)) {}

  const ListStore& store() const { return store_; }
  size_t BlockRecords() const { return store_.block_bytes / sizeof(Record); }
  uint64_t size() const { return spilled_ + last_.size(); }
  bool empty() const { return size() == 0; }
  Reader Forwards() const { return {*this, false}; }
  Reader Backwards() const { return {*this, true}; }

  void Add(const Record& record) {
    last_.push_back(record);
    if (last_.size() < BlockRecords()) return;
    AddBlock(last_);
    last_.clear();
  }

  // Straight to the disk. It must not follow an Add.
  void AddBlock(std::span<const Record> records) {
    blocks_.push_back(store_.scratch->Append(
        {reinterpret_cast<const char*>(records.data()), records.size_bytes()}));
    spilled_ += records.size();
  }

  // None of them is empty.
  size_t Blocks() const { return blocks_.size() + (last_.empty() ? 0 : 1); }

  void Read(size_t block, std::vector<Record>& out) const {
    if (block == blocks_.size()) {
      out = last_;
      return;
    }
    out.resize(blocks_[block].bytes / sizeof(Record));
    store_.scratch->Read(blocks_[block], out.data());
  }

  // For Pack, which takes the records themselves.
  template <typename Archive>
  void save(Archive& archive) const {
    archive(Blocks());
    std::vector<Record> records;
    for (size_t block = 0; block < Blocks(); ++block) {
      Read(block, records);
      archive(records);
    }
  }

  template <typename Archive>
  void load(Archive& archive) {
    size_t blocks = 0;
    archive(blocks);
    for (std::vector<Record> records; blocks-- != 0;) {
      archive(records);
      for (const Record& record : records) Add(record);
    }
  }

 private:
  ListStore store_;
  std::vector<Scratch::Extent> blocks_;
  std::vector<Record> last_;
  uint64_t spilled_ = 0;
};

}  // namespace libprof
