#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "proto/messages.h"

namespace libprof {

// The functions, sites and communicators of a whole run, each under one id. It fills as chunks are
// read. Site and communicator 0 stand for none.
class Catalog {
 public:
  struct Site {
    uint32_t function = 0;
    std::string module;  // Empty outside every module.
    std::string build_id;
    uint64_t address = 0;

    auto operator<=>(const Site&) const = default;  // NOLINT(modernize-use-nullptr)
  };

  struct Communicator {
    uint64_t key = 0;
    uint32_t size = 0;  // Both groups of an intercommunicator.
    std::string origin;
    std::string name;
    uint32_t renamings = 0;
    ObjectKind kind = ObjectKind::kCommunicator;
    bool inter = false;
  };

  uint32_t InternFunction(const std::string& name);
  uint32_t InternSite(const Site& site);
  uint32_t InternCommunicator(const Communicator& communicator);

  const std::vector<std::string>& functions() const { return functions_; }
  const Site& site(uint32_t id) const { return sites_[id]; }
  const Communicator& communicator(uint32_t id) const { return communicators_[id]; }

 private:
  std::vector<std::string> functions_;
  std::vector<Site> sites_{1};
  std::vector<Communicator> communicators_{1};
  std::unordered_map<std::string, uint32_t> function_ids_;
  std::map<Site, uint32_t> site_ids_;
  std::unordered_map<uint64_t, uint32_t> communicator_ids_;
};

}  // namespace libprof
