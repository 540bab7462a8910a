#include "merge/write/flow_table.h"

#include <cstring>

namespace libprof {

FlowTable::FlowTable(const Run& run, std::filesystem::path scratch_folder)
    : scratch_folder_(std::move(scratch_folder)) {
  uint64_t pages = 0;
  for (const RankTrace& rank : run.ranks) {
    std::vector<Thread>& threads = threads_.emplace_back();
    for (const ThreadTrace& thread : rank.threads) {
      threads.push_back({.first_page = pages});
      uint64_t most_steps = 0;  // A step takes at least a byte.
      for (const ChunkPlace& chunk : thread.chunks) most_steps += chunk.frame.bytes;
      pages += most_steps / kPageSteps + 1;
    }
  }
}

Flow& FlowTable::Slot(const StepPlace& place) {
  constexpr size_t kPageBytes = kPageSteps * sizeof(Flow);
  Thread& thread = threads_[place.rank][place.thread];
  Page& page = thread.page;
  const uint64_t index = thread.first_page + place.step / kPageSteps;
  if (page.flows.empty()) {
    page = {.index = index, .flows = std::vector<Flow>(kPageSteps)};
  } else if (page.index != index) {
    if (!file_) file_ = File::CreateScratch(scratch_folder_);
    if (page.dirty) {
      file_->Write(page.index * kPageBytes,
                   {reinterpret_cast<const char*>(page.flows.data()), kPageBytes});
    }
    file_->Read(index * kPageBytes, kPageBytes, bytes_);
    bytes_.resize(kPageBytes);
    std::memcpy(page.flows.data(), bytes_.data(), kPageBytes);
    page.index = index;
    page.dirty = false;
  }
  return page.flows[place.step % kPageSteps];
}

void FlowTable::Set(const StepPlace& place, const Flow& flow) {
  Slot(place) = flow;
  threads_[place.rank][place.thread].page.dirty = true;
}

Flow FlowTable::Get(const StepPlace& place) { return Slot(place); }

}  // namespace libprof
