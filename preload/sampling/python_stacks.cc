#include "preload/sampling/python_stacks.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>

#include <algorithm>

#include "collector/own_memory.h"
#include "collector/thread_id.h"
#include "preload/modules.h"
#include "proto/format.h"

namespace libprof::sampling {

std::unique_ptr<PythonStacks> PythonStacks::Find() {
  const std::optional<PythonFrames> frames = PythonFrames::Find(PythonFrames::Access::kAnyThread);
  void* loop = LookUp(RTLD_DEFAULT, "_PyEval_EvalFrameDefault");
  const std::optional<dl_phdr_info> module = ModuleHolding(loop);
  Dl_info place{};
  void* symbol = nullptr;
  if (!frames || !module || dladdr1(loop, &place, &symbol, RTLD_DL_SYMENT) == 0 ||
      symbol == nullptr)
    return nullptr;
  auto python = std::make_unique<PythonStacks>(*frames);
  const auto begin = reinterpret_cast<uintptr_t>(loop);
  python->loop_ = {begin, begin + static_cast<const ElfW(Sym)*>(symbol)->st_size};
  python->interpreter_ = python->loop_;
  for (const ElfW(Phdr) & segment : std::span(module->dlpi_phdr, module->dlpi_phnum)) {
    if (segment.p_type != PT_LOAD) continue;
    auto& [first, last] = python->interpreter_;
    first = std::min(first, module->dlpi_addr + segment.p_vaddr);
    last = std::max(last, module->dlpi_addr + segment.p_vaddr + segment.p_memsz);
  }

  // Python 3.9 and 3.10 know a thread only by its pthread_t.
  std::array<pid_t, 256> fields{};
  ReadOwnMemory(pthread_self(), fields.data(), sizeof fields);
  const auto* id = std::ranges::find(fields, CurrentThreadId());
  if (id == fields.end()) return nullptr;
  python->id_offset_ = static_cast<size_t>(id - fields.begin()) * sizeof *id;
  return python;
}

void PythonStacks::FindThreads() {
  threads_.clear();
  for (const auto& [owner, state] : frames_.Threads()) {
    if (pid_t id = 0; ReadOwnMemory(owner + id_offset_, &id, sizeof id) == sizeof id)
      threads_[id] = {owner, state};
  }
}

SampledStack PythonStacks::Read(pid_t thread) {
  constexpr size_t kMaxCodes = 2048;
  const auto known = threads_.find(thread);
  if (known == threads_.end() || frames_.OwnerOf(known->second.state) != known->second.owner)
    return {};
  std::array<PythonFrames::Frame, kMaxSampleDepth> frames;
  SampledStack stack(frames_.Walk(known->second.state, frames));
  if (codes_.size() > kMaxCodes) codes_.clear();
  for (size_t at = 0; at < stack.size(); ++at) {
    auto& code = codes_[frames[at].identity];
    if (!code) {
      std::optional<PythonFrames::Code> read = frames_.ReadCode(frames[at].code);
      if (!read) return {};
      code = std::make_shared<const PythonFrames::Code>(std::move(*read));
    }
    stack[at] = {.code = code,
                 .line = frames_.LineOf(*code, frames[at].position),
                 .is_entry = frames[at].is_entry};
  }
  return stack;
}

bool PythonStacks::IsCollectingGarbage(pid_t thread) const {
  const auto known = threads_.find(thread);
  return known != threads_.end() && frames_.IsCollectingGarbage(known->second.state);
}

}  // namespace libprof::sampling
