#include "collector/stack_texts.h"

#include <utility>

#include "proto/activity_writer.h"
#include "proto/message_writer.h"

namespace libprof {

uint64_t StackTexts::Describe(uintptr_t first, std::span<const uintptr_t> callers,
                              ActivityShape& shape) {
  const uint64_t unloads = Unloads();
  if (std::exchange(unloads_, unloads) != unloads ||
      module_list_.size() > kMaxActivityTextBytes / 2) {
    modules_.Clear();
    module_list_.clear();
  }
  const ModuleTable::Address innermost = modules_.Intern(first, module_list_);
  std::vector<uint64_t> pairs;
  modules_.InternAll(callers, kMaxActivityTextBytes, module_list_, pairs);
  stack_.clear();
  WriteSampledStack(innermost.module, pairs, stack_);
  shape.name = module_list_;
  shape.detail = stack_;
  return innermost.address;
}

}  // namespace libprof
