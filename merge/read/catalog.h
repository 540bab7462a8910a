#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "merge/read/run.h"

namespace libprof {

// The functions, sites, communicators and texts of a whole run, each under one id. It fills as
// frames are read. Site, communicator and text 0 stand for none.
class Catalog {
 public:
  struct Site {
    uint32_t function = 0;
    std::string module;  // Empty outside every module.
    std::string build_id;
    uint64_t address = 0;
    bool device_memory = false;

    // NOLINTNEXTLINE(modernize-use-nullptr,readability-implicit-bool-conversion)
    auto operator<=>(const Site&) const = default;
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

  Catalog() { InternText(""); }
  Catalog(const Catalog&) = delete;
  Catalog& operator=(const Catalog&) = delete;

  uint32_t InternFunction(const std::string& name);
  uint32_t InternSite(const Site& site);
  uint32_t InternCommunicator(const Communicator& communicator);
  // It gets its name once a chunk that defines it is read.
  uint32_t InternCommunicator(const KnownCommunicator& known) {
    return InternCommunicator(Communicator{
        .key = known.key, .size = known.size + known.remote_size, .inter = known.remote_size != 0});
  }
  uint32_t InternText(const std::string& text);
  // Its text is demangled.
  uint32_t InternSymbol(const std::string& symbol);

  const std::string& text(uint32_t id) const { return *texts_[id]; }
  const std::vector<std::string>& functions() const { return functions_; }
  const Site& site(uint32_t id) const { return sites_[id]; }
  const std::string& FunctionAt(uint32_t site) const { return functions_[sites_[site].function]; }
  const Communicator& communicator(uint32_t id) const { return communicators_[id]; }

 private:
  std::vector<std::string> functions_;
  std::vector<Site> sites_{1};
  std::vector<Communicator> communicators_{1};
  std::unordered_map<std::string, uint32_t> function_ids_;
  std::map<Site, uint32_t> site_ids_;
  std::unordered_map<uint64_t, uint32_t> communicator_ids_;
  std::vector<const std::string*> texts_;  // The keys of text_ids_.
  std::unordered_map<std::string, uint32_t> text_ids_;
  std::unordered_map<std::string, uint32_t> symbol_ids_;
};

}  // namespace libprof
