#include "merge/read/stack_reader.h"

#include "proto/event_decoder.h"
#include "proto/format.h"

namespace libprof {

StackReader::StackReader(const Modules& modules, const ProcessInfo& process, ReadContext& context)
    : context_(context), modules_{{0, context.IdOf(Catalog::Module{.process_id = process.id})}} {
  Define(modules);
}

StackReader::StackReader(const pb::Activities& frame, const ProcessInfo& process,
                         ReadContext& context)
    : StackReader(Modules(), process, context) {
  for (const pb::ModuleList& list : frame.module_lists()) Define(list.modules());
}

void StackReader::Define(const Modules& modules) {
  for (const pb::Module& module : modules) {
    modules_[module.id()] = context_.IdOf(Catalog::Module{module.path(), module.build_id()});
  }
}

uint32_t StackReader::ModuleOf(uint64_t id) const {
  const auto module = modules_.find(id);
  if (module == modules_.end()) throw DecodeError("a module is not defined");
  return module->second;
}

Catalog::Stack StackReader::StackOf(
    uint32_t module, uint64_t offset,
    const google::protobuf::RepeatedField<uint64_t>& callers) const {
  if (callers.size() % 2 != 0 || static_cast<uint32_t>(callers.size()) >= 2 * kMaxStackDepth) {
    throw DecodeError("a call path is malformed");
  }
  Catalog::Stack stack{{{ModuleOf(module), offset}}};
  for (int at = 0; at < callers.size(); at += 2) {
    stack.addresses.push_back({ModuleOf(callers[at]), callers[at + 1]});
  }
  return stack;
}

uint32_t StackReader::StackOf(const pb::Site& site) const {
  Catalog::Stack stack = StackOf(site.module(), site.address(), site.callers());
  if (static_cast<uint32_t>(site.script_size()) > kMaxStackDepth) {
    throw DecodeError("a call path is malformed");
  }
  for (const pb::ScriptFrame& frame : site.script()) {
    stack.script.push_back({context_.IdOfText(frame.function().substr(0, kMaxNameBytes)),
                            context_.IdOfText(frame.file().substr(0, kMaxNameBytes)),
                            frame.line()});
  }
  return context_.IdOf(stack);
}

uint32_t StackReader::StackOf(uint64_t node, const std::vector<const pb::StackNode*>& nodes,
                              const std::function<const std::string&(uint32_t)>& text) const {
  Catalog::Stack stack;
  for (; node != 0; node = nodes[node]->caller()) {
    if (node >= nodes.size() || nodes[node] == nullptr || stack.addresses.size() == kMaxSampleDepth)
      throw DecodeError("a sample's stack is malformed");
    const pb::StackNode& own = *nodes[node];
    if (own.function() == 0) {
      stack.addresses.push_back({ModuleOf(own.module()), own.address()});
      continue;
    }
    stack.addresses.push_back({Catalog::Address::kInScript, stack.script.size()});
    stack.script.push_back(
        {context_.IdOfText(text(own.function())), context_.IdOfText(text(own.file())), own.line()});
  }
  return context_.IdOf(stack);
}

Catalog::Stack StackReader::StackOf(const pb::SampledStack& sampled) const {
  return StackOf(sampled.module(), 0, sampled.callers());
}

}  // namespace libprof
