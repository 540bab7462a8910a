#include "preload/sampling/stacks.h"

#include <link.h>

#include <algorithm>
#include <utility>

namespace libprof::sampling {

SampledFrame Stacks::FrameAt(uintptr_t address) {
  std::string definition;
  const auto [id, offset] = table_.Intern(address, definition);
  if (id == 0) return {.address = offset};
  if (id > modules_.size()) modules_.resize(id);
  // The writer may be reading one that has been filled in.
  if (modules_[id - 1].id == 0) modules_[id - 1] = {id, std::move(definition)};
  return {&modules_[id - 1], offset};
}

// Merges the native stack in `addresses_` with Python's. Each native frame of the interpreter's
// loop is replaced by the Python frames that it runs. The interpreter's other frames are left out.
SampledStack Stacks::Merge(const SampledStack& script) {
  const auto is_in_loop = [&](uintptr_t address) { return python_->IsInLoop(address); };
  const bool has_loop = !script.empty() && std::ranges::any_of(addresses_, is_in_loop);
  SampledStack stack;
  auto next = script.begin();
  size_t placed =
      0;  // Native frames past the last turn lie beyond any Python frames that are left.
  for (const uintptr_t address : addresses_) {
    if (script.empty() || !python_->IsInInterpreter(address)) {
      stack.push_back(FrameAt(address));
    } else if (!has_loop) {
      break;
    } else if (is_in_loop(address)) {
      for (bool more = true; more && next != script.end(); ++next) {
        stack.push_back(*next);
        more = !next->is_entry;
      }
      placed = stack.size();
    }
  }
  if (has_loop && next != script.end()) stack.resize(placed);
  stack.insert(stack.end(), next, script.end());
  stack.resize(std::min<size_t>(stack.size(), kMaxSampleDepth));
  return stack;
}

SampledStack Stacks::Unwind(const StackView& view, const SampledStack& script) {
  SampledStack stack;
  auto work = [&](const dl_phdr_info& first) {
    if (const uint64_t changes = first.dlpi_adds + first.dlpi_subs;
        std::exchange(changes_, changes) != changes) {
      unwinder_.Forget();
      table_.Clear();
    }
    unwinder_.Unwind(view, addresses_);
    stack = Merge(script);
  };
  // No library can be unloaded from inside the callback.
  const auto locked = [](dl_phdr_info* first, size_t /*size*/, void* context) noexcept {
    try {
      (*static_cast<decltype(work)*>(context))(*first);
      return 1;
    } catch (const std::bad_alloc&) {
      return -1;
    }
  };
  const std::lock_guard lock(fork_mutex_);
  if (dl_iterate_phdr(locked, &work) < 0) throw std::bad_alloc();
  return stack;
}

}  // namespace libprof::sampling
