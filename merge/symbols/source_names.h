#pragma once

#include <mutex>

#include "merge/model/catalog.h"
#include "merge/model/run.h"
#include "merge/symbols/binary.h"
#include "merge/symbols/jit_map.h"
#include "merge/symbols/name_file.h"

namespace libprof {

// Names a run's stacks as they are asked for: from the run's own names.json, or else from the very
// binaries that ran. What neither has keeps only its address. Any thread may call.
class SourceNames {
 public:
  explicit SourceNames(const Run& run);

  // Innermost first. Empty only for stack 0. It stays valid.
  const std::vector<Source>& OfStack(uint32_t stack);
  // The same for one of a stack's addresses, which may lead into its script. Samples have too many
  // stacks for each to keep its own frames.
  const std::vector<Source>& At(const Catalog::Stack& stack, const Catalog::Address& address);
  // Its innermost frame.
  Source OfSite(uint32_t site);
  // "libapp.so+0x1a2b", of its return address.
  std::string AddressOfSite(uint32_t site) const;

  const Catalog& catalog() const { return catalog_; }
  // Those in modules that have been asked for.
  std::vector<Catalog::Address> NamedAddresses() const;

  // Stores what is new with the run, and adds to `warnings` what could not be named.
  void Finish(std::vector<std::string>& warnings);

 private:
  struct Origin {
    std::unique_ptr<Binary> binary;
    std::unique_ptr<JitMap> jit;
    std::string fault;  // Why it has neither.
    bool missed = false;
  };

  std::string TextOf(const Catalog::Address& address) const;
  const std::vector<Source>& Named(const Catalog::Address& address);
  std::vector<Source> FramesAt(const Catalog::Address& address);
  Origin& OriginOf(uint32_t module);
  void FindBinary(const Catalog::Module& module, Origin& origin) const;

  mutable std::mutex mutex_;
  const Run& run_;
  const Catalog& catalog_;
  std::vector<std::string> warnings_;
  StoredNames stored_;
  bool has_new_ = false;
  std::map<uint32_t, Origin> origins_;  // By module.
  std::map<Catalog::Address, std::vector<Source>> addresses_;
  std::map<Catalog::ScriptLine, std::vector<Source>> lines_;
  std::vector<std::vector<Source>> stacks_;  // By stack; empty until asked for.
};

}  // namespace libprof
