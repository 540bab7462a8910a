#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "merge/read/run.h"

namespace libprof {

// NOLINTBEGIN(modernize-use-nullptr,readability-implicit-bool-conversion): operator<=> misleads
// them.

// The functions, sites, stacks, communicators and texts of a whole run, each under one id. It fills
// as frames are read. Site, stack, communicator and text 0 stand for none.
class Catalog {
 public:
  // A program or library or, with no path, all that one process ran outside those.
  struct Module {
    std::string path;
    std::string build_id;
    uint64_t process_id = 0;

    auto operator<=>(const Module&) const = default;
  };

  // A return address, less its module's load bias.
  struct Address {
    uint32_t module = 0;
    uint64_t offset = 0;

    auto operator<=>(const Address&) const = default;
  };

  struct ScriptLine {
    uint32_t function = 0;  // Texts.
    uint32_t file = 0;
    uint32_t line = 0;

    auto operator<=>(const ScriptLine&) const = default;
  };

  // Each is innermost first. An interpreter's lines, where there are any, stand in for the
  // addresses.
  struct Stack {
    std::vector<Address> addresses;
    std::vector<ScriptLine> script;

    auto operator<=>(const Stack&) const = default;
  };

  struct Site {
    uint32_t function = 0;
    uint32_t stack = 0;
    bool device_memory = false;

    auto operator<=>(const Site&) const = default;
  };
  // NOLINTEND(modernize-use-nullptr,readability-implicit-bool-conversion)

  struct Communicator {
    uint64_t key = 0;
    uint32_t size = 0;  // Both groups of an intercommunicator.
    std::string origin;
    std::string name;
    uint32_t renamings = 0;
    ObjectKind kind = ObjectKind::kCommunicator;
    bool inter = false;
  };

  // All that one holds, and the ids that it gets in another.
  struct Contents {
    std::vector<std::string> functions;
    std::vector<Module> modules;
    std::vector<Stack> stacks;
    std::vector<Site> sites;
    std::vector<Communicator> communicators;
    std::vector<std::string> texts;
  };
  struct Translation {
    std::vector<uint32_t> functions;
    std::vector<uint32_t> sites{0};
    std::vector<uint32_t> communicators{0};
  };

  Catalog() { InternText(""); }
  Catalog(const Catalog&) = delete;
  Catalog& operator=(const Catalog&) = delete;

  uint32_t InternFunction(const std::string& name);
  uint32_t InternModule(const Module& module);
  uint32_t InternStack(const Stack& stack);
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

  Contents Export() const;
  Translation Absorb(Contents other);

  const std::string& text(uint32_t id) const { return *texts_[id]; }
  const std::vector<std::string>& functions() const { return functions_; }
  const Module& module(uint32_t id) const { return modules_[id]; }
  const std::vector<Stack>& stacks() const { return stacks_; }
  const std::vector<Site>& sites() const { return sites_; }
  const std::vector<Communicator>& communicators() const { return communicators_; }
  const Site& site(uint32_t id) const { return sites_[id]; }
  const std::string& FunctionAt(uint32_t site) const { return functions_[sites_[site].function]; }
  const Communicator& communicator(uint32_t id) const { return communicators_[id]; }

 private:
  std::vector<std::string> functions_;
  std::vector<Module> modules_;
  std::vector<Stack> stacks_{1};
  std::vector<Site> sites_{1};
  std::vector<Communicator> communicators_{1};
  std::unordered_map<std::string, uint32_t> function_ids_;
  std::map<Module, uint32_t> module_ids_;
  std::map<Stack, uint32_t> stack_ids_;
  std::map<Site, uint32_t> site_ids_;
  std::unordered_map<uint64_t, uint32_t> communicator_ids_;
  std::vector<const std::string*> texts_;  // The keys of text_ids_.
  std::unordered_map<std::string, uint32_t> text_ids_;
  std::unordered_map<std::string, uint32_t> symbol_ids_;
};

}  // namespace libprof
