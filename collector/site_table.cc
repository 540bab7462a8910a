#include "collector/site_table.h"

#include "collector/call_path.h"
#include "proto/message_writer.h"

namespace libprof {
namespace {

// With the fields around it.
constexpr size_t kCallerBytes = 16;

std::span<const ScriptFrame> ThoseThatFit(std::span<const ScriptFrame> script) {
  size_t frames = 0;
  for (size_t bytes = 0; frames < script.size(); ++frames) {
    bytes += script[frames].function.size() + script[frames].file.size() + kCallerBytes;
    if (bytes > SiteTable::kMaxCallerBytes) break;
  }
  return script.first(frames);
}

}  // namespace

void SiteTable::Clear() noexcept {
  sites_.clear();
  places_.clear();
  messages_.clear();
  modules_.Clear();
  cleared_at_ = unloads_;
}

uint32_t SiteTable::Intern(const Function& function, uintptr_t return_address,
                           std::string& definitions) {
  const Key key{&function, return_address};
  if (const auto known = sites_.find(key); known != sites_.end()) return known->second;
  const auto [module, address] = modules_.Intern(CallPath::SiteOf(return_address), definitions);
  SiteInfo site{static_cast<uint32_t>(sites_.size() + 1), function.Name(), module, address,
                function.device_memory};
  site.datatype = function.datatype;
  std::vector<uint64_t> callers;
  if (const CallPath* path = CallPath::Of(return_address)) {
    const size_t room = kMaxCallerBytes - kMaxStackDepth * kCallerBytes;
    modules_.InternAll(path->callers, definitions.size() + room, definitions, callers);
    site.callers = callers;
    site.script = ThoseThatFit(path->script);
  }
  WriteSite(site, definitions);
  const size_t begin = messages_.size();
  WritePlace(site, messages_);
  places_.push_back({&function, begin, messages_.size() - begin});
  sites_.emplace(key, site.id);
  return site.id;
}

BasicTotalKey<std::string_view> SiteTable::KeyOf(uint32_t site) const noexcept {
  const Place& place = places_[site - 1];
  return {.special_memory = place.function->device_memory,
          .name = place.function->Name(),
          .detail = {&messages_[place.begin], place.bytes}};
}

}  // namespace libprof
