#include "merge/read/catalog.h"

namespace libprof {
namespace {

template <typename Ids, typename Value>
uint32_t Intern(Ids& ids, const typename Ids::key_type& key, std::vector<Value>& values,
                const Value& value) {
  const auto [entry, added] = ids.try_emplace(key, static_cast<uint32_t>(values.size()));
  if (added) values.push_back(value);
  return entry->second;
}

}  // namespace

uint32_t Catalog::InternFunction(const std::string& name) {
  return Intern(function_ids_, name, functions_, name);
}

uint32_t Catalog::InternSite(const Site& site) { return Intern(site_ids_, site, sites_, site); }

uint32_t Catalog::InternCommunicator(const Communicator& communicator) {
  const uint32_t id = Intern(communicator_ids_, communicator.key, communicators_, communicator);
  if (communicator.renamings > communicators_[id].renamings) communicators_[id] = communicator;
  return id;
}

}  // namespace libprof
