#pragma once

#include <algorithm>
#include <iterator>
#include <span>
#include <type_traits>
#include <vector>

#include "merge/base/file.h"

namespace libprof {

// Lists of records that fill side by side and are read back later. They wait in a scratch file,
// which is made only if a list outgrows the one block that it has in memory.
template <typename Record>
class ScratchLog {
 public:
  static_assert(std::is_trivially_copyable_v<Record>);

  // Reads one list, from either end. Nothing may be added to that list meanwhile.
  class Reader {
   public:
    Reader(const ScratchLog& log, uint32_t list, bool backwards = false)
        : log_(&log), list_(list), backwards_(backwards) {}

    // Null at the end. Valid until the next Peek after a Pop.
    const Record* Peek() { return next_ < block_.size() || Load() ? &block_[next_] : nullptr; }
    void Pop() { ++next_; }

    // For a range-based loop.
    struct Cursor {
      Reader* reader;

      const Record& operator*() const { return *reader->Peek(); }
      void operator++() const { reader->Pop(); }
      bool operator==(std::default_sentinel_t /*end*/) const { return reader->Peek() == nullptr; }
    };
    Cursor begin() { return {this}; }
    static std::default_sentinel_t end() { return {}; }

   private:
    bool Load() {
      const size_t blocks = log_->Blocks(list_);
      if (loaded_ == blocks) return false;
      log_->Read(list_, backwards_ ? blocks - 1 - loaded_ : loaded_, block_);
      if (backwards_) std::ranges::reverse(block_);
      ++loaded_;
      next_ = 0;
      return true;
    }

    const ScratchLog* log_;
    uint32_t list_;
    bool backwards_;
    std::vector<Record> block_;
    size_t next_ = 0;
    size_t loaded_ = 0;
  };

  // The blocks are sized for that many lists. More may be used.
  explicit ScratchLog(size_t lists = 1)
      : block_records_(
            std::clamp<size_t>((size_t{4} << 20) / std::max<size_t>(lists, 1), 4 << 10, 64 << 10) /
            sizeof(Record)) {}

  Reader Forwards(uint32_t list) const { return {*this, list}; }
  Reader Backwards(uint32_t list) const { return {*this, list, true}; }

  void Add(uint32_t list, const Record& record) {
    if (list >= lists_.size()) lists_.resize(list + 1);
    List& own = lists_[list];
    if (own.last.size() == block_records_) Spill(own);
    own.last.push_back(record);
  }

  // The record that was added last, which may still be changed. Null if there is none.
  Record* Last(uint32_t list) { return Blocks(list) != 0 ? &lists_[list].last.back() : nullptr; }

  // None of them is empty.
  size_t Blocks(uint32_t list) const {
    return list < lists_.size() && !lists_[list].last.empty() ? lists_[list].blocks.size() + 1 : 0;
  }
  uint64_t Size(uint32_t list) const {
    return Blocks(list) != 0 ? (Blocks(list) - 1) * block_records_ + lists_[list].last.size() : 0;
  }

  void Read(uint32_t list, size_t block, std::vector<Record>& out) const {
    const List& own = lists_[list];
    if (block == own.blocks.size()) {
      out = own.last;
      return;
    }
    out.resize(block_records_);
    file_->Read(own.blocks[block] * BlockBytes(),
                std::span(reinterpret_cast<char*>(out.data()), BlockBytes()));
  }

 private:
  struct List {
    std::vector<uint32_t> blocks;  // Their places in the file.
    std::vector<Record> last;
  };

  uint64_t BlockBytes() const { return block_records_ * sizeof(Record); }

  void Spill(List& list) {
    if (!file_) file_ = File::CreateScratch();
    file_->Write(blocks_ * BlockBytes(),
                 {reinterpret_cast<const char*>(list.last.data()), BlockBytes()});
    list.blocks.push_back(blocks_++);
    list.last.clear();
  }

  size_t block_records_;
  std::vector<List> lists_;
  std::unique_ptr<File> file_;
  uint32_t blocks_ = 0;
};

}  // namespace libprof
