#include "merge/model/catalog.h"

#include <span>

#include "merge/base/symbols.h"
#include "proto/event_decoder.h"

namespace libprof {
namespace {

template <typename Ids, typename Value>
uint32_t Intern(Ids& ids, const typename Ids::key_type& key, std::vector<Value>& values,
                const Value& value) {
  const auto [entry, added] = ids.try_emplace(key, static_cast<uint32_t>(values.size()));
  if (added) values.push_back(value);
  return entry->second;
}

template <typename Ids>
uint32_t IdIn(const Ids& ids, const typename Ids::key_type& key) {
  const auto entry = ids.find(key);
  if (entry == ids.end()) throw DecodeError("it changed while it was being read");
  return entry->second;
}

}  // namespace

uint32_t Catalog::InternFunction(const std::string& name) {
  return Intern(function_ids_, name, functions_, name);
}

uint32_t Catalog::InternModule(const Module& module) {
  return Intern(module_ids_, module, modules_, module);
}

uint32_t Catalog::InternStack(const Stack& stack) {
  return Intern(stack_ids_, stack, stacks_, stack);
}

uint32_t Catalog::InternSite(const Site& site) {
  const uint32_t id = Intern(site_ids_, site, sites_, site);
  if (id == site_infos_.size())
    site_infos_.push_back(site.awaits ? &kTorchWait : &InfoOf(functions_[site.function]));
  return id;
}

uint32_t Catalog::InternCommunicator(const Communicator& communicator) {
  const uint32_t id = Intern(communicator_ids_, communicator.key, communicators_, communicator);
  const auto detail = [](const Communicator& any) {
    return std::pair(any.renamings, !any.name.empty() || !any.origin.empty());
  };
  if (detail(communicator) > detail(communicators_[id])) communicators_[id] = communicator;
  return id;
}

uint32_t Catalog::InternText(const std::string& text) {
  const auto [entry, added] = text_ids_.try_emplace(text, static_cast<uint32_t>(texts_.size()));
  if (added) {
    texts_.push_back(&entry->first);
    cuda_infos_.push_back(CudaInfo::Of(text));
  }
  return entry->second;
}

Catalog::Contents Catalog::Export() const {
  Contents contents{functions_, modules_, stacks_, sites_, communicators_};
  for (const std::string* text : texts_) contents.texts.push_back(*text);
  contents.symbols.assign(symbol_ids_.begin(), symbol_ids_.end());
  return contents;
}

Catalog::Translation Catalog::Absorb(Contents other) {
  Translation ids;
  for (const std::string& text : other.texts) ids.texts.push_back(InternText(text));
  for (auto& [symbol, text] : other.symbols)
    symbol_ids_.try_emplace(std::move(symbol), ids.texts[text]);
  std::vector<uint32_t> functions(other.functions.size());
  std::ranges::transform(other.functions, functions.begin(),
                         std::bind_front(&Catalog::InternFunction, this));
  std::vector<uint32_t> modules(other.modules.size());
  std::ranges::transform(other.modules, modules.begin(),
                         std::bind_front(&Catalog::InternModule, this));
  std::vector<uint32_t> stacks{0};
  for (Stack& stack : std::span(other.stacks).subspan(1)) {
    for (Address& address : stack.addresses) {
      if (address.module != Address::kInScript) address.module = modules[address.module];
    }
    for (ScriptLine& line : stack.script)
      line = {ids.texts[line.function], ids.texts[line.file], line.line};
    stacks.push_back(InternStack(stack));
  }
  for (const Site& site : std::span(other.sites).subspan(1))
    ids.sites.push_back(InternSite({functions[site.function], stacks[site.stack],
                                    site.device_memory, site.awaits, ids.texts[site.datatype]}));
  for (const Communicator& communicator : std::span(other.communicators).subspan(1))
    InternCommunicator(communicator);
  return ids;
}

uint32_t Catalog::FindFunction(const std::string& name) const { return IdIn(function_ids_, name); }
uint32_t Catalog::FindModule(const Module& module) const { return IdIn(module_ids_, module); }
uint32_t Catalog::FindStack(const Stack& stack) const { return IdIn(stack_ids_, stack); }
uint32_t Catalog::FindSite(const Site& site) const { return IdIn(site_ids_, site); }
uint32_t Catalog::FindCommunicator(uint64_t key) const { return IdIn(communicator_ids_, key); }
uint32_t Catalog::FindText(const std::string& text) const { return IdIn(text_ids_, text); }
uint32_t Catalog::FindSymbol(const std::string& symbol) const { return IdIn(symbol_ids_, symbol); }

uint32_t Catalog::InternSymbol(const std::string& symbol) {
  const auto [entry, added] = symbol_ids_.try_emplace(symbol);
  if (added) entry->second = InternText(Demangled(symbol));
  return entry->second;
}

}  // namespace libprof
