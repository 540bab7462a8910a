#pragma once

#include <cstring>
#include <span>

#include "merge/exec/executor.h"

namespace libprof {

// Carries records between tasks that run in rounds. What a task sends in one round, its receiver
// gets in the next, in the order of the senders, whichever threads and processes they ran in.
template <typename Record>
class Shuffle {
 public:
  static_assert(std::is_trivially_copyable_v<Record>);

  Shuffle(Executor& executor, const Tasks& tasks)
      : executor_(executor), tasks_(tasks), boxes_(tasks.size()) {}

  // What `from` has for `to` in this round. Only `from` may use it.
  std::vector<Record>& Outbox(uint32_t from, uint32_t to) {
    Boxes& own = boxes_[from];
    if (to >= own.by_receiver.size() || own.by_receiver[to] == nullptr) Open(own, to);
    return own.by_receiver[to]->records;
  }

  // Between rounds. False if no task of any process has sent anything.
  bool Exchange() {
    std::vector<std::string> buffers(executor_.processes().size());
    for (Boxes& own : boxes_) own.inbox.clear();
    bool has_sent = false;
    for (Boxes& own : boxes_) {
      for (std::unique_ptr<Box>& box : own.delivered) own.spare.push_back(std::move(box));
      own.delivered.clear();
      own.delivered.swap(own.filling);
      for (const std::unique_ptr<Box>& box : own.delivered) {
        own.by_receiver[box->to] = nullptr;
        has_sent = true;
        if (!executor_.Holds(tasks_, box->to)) Append(*box, buffers[tasks_.ProcessOf(box->to)]);
      }
    }
    const uint32_t self = executor_.processes().index();
    if (has_sent) buffers[self] = "+";
    if (!executor_.processes().Exchange(buffers)) return false;
    arrived_.clear();
    for (uint32_t process = 0; process < buffers.size(); ++process) {
      if (process == self) {
        DeliverOwn();
      } else {
        Deliver(buffers[process]);
      }
    }
    return true;
  }

  // A list from each sender.
  const std::vector<std::span<const Record>>& Inbox(uint32_t to) const { return boxes_[to].inbox; }

  template <typename Visit>
  void Receive(uint32_t to, Visit visit) const {
    for (const std::span<const Record> records : Inbox(to)) {
      for (const Record& record : records) visit(record);
    }
  }

 private:
  struct alignas(64) Box {
    uint32_t to = 0;
    std::vector<Record> records;
  };

  // A task has boxes only for those that it sends to, and uses them again.
  struct alignas(64) Boxes {
    std::vector<Box*> by_receiver;
    std::vector<std::unique_ptr<Box>> filling;
    std::vector<std::unique_ptr<Box>> delivered;
    std::vector<std::unique_ptr<Box>> spare;
    std::vector<std::span<const Record>> inbox;
  };

  struct Header {
    uint64_t to;
    uint64_t count;
  };

  [[gnu::noinline]] void Open(Boxes& own, uint32_t to) {
    if (own.spare.empty()) own.spare.push_back(std::make_unique<Box>());
    auto spare = std::ranges::find_if(own.spare, [&](const auto& box) { return box->to == to; });
    if (spare == own.spare.end()) --spare;
    std::swap(*spare, own.spare.back());
    Box& box = *own.filling.emplace_back(std::move(own.spare.back()));
    own.spare.pop_back();
    box.to = to;
    box.records.clear();
    own.by_receiver.resize(tasks_.size());
    own.by_receiver[to] = &box;
  }

  static void Append(const Box& box, std::string& buffer) {
    const Header header{box.to, box.records.size()};
    buffer.append(reinterpret_cast<const char*>(&header), sizeof header);
    buffer.append(reinterpret_cast<const char*>(box.records.data()), header.count * sizeof(Record));
  }

  void DeliverOwn() {
    for (const Boxes& own : boxes_) {
      for (const std::unique_ptr<Box>& box : own.delivered) {
        if (executor_.Holds(tasks_, box->to)) boxes_[box->to].inbox.emplace_back(box->records);
      }
    }
  }

  void Deliver(std::string_view buffer) {
    while (!buffer.empty()) {
      Header header{};
      buffer.copy(reinterpret_cast<char*>(&header), sizeof header);
      std::vector<Record>& records = arrived_.emplace_back(header.count);
      const size_t bytes = buffer.copy(reinterpret_cast<char*>(records.data()),
                                       header.count * sizeof(Record), sizeof header);
      buffer.remove_prefix(sizeof header + bytes);
      boxes_[header.to].inbox.emplace_back(records);
    }
  }

  Executor& executor_;
  const Tasks& tasks_;
  std::vector<Boxes> boxes_;                  // By task.
  std::vector<std::vector<Record>> arrived_;  // From other processes.
};

}  // namespace libprof
