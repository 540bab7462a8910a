#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "merge/base/pack.h"
#include "merge/model/functions.h"
#include "proto/messages.h"

namespace libprof {

// NOLINTBEGIN(modernize-use-nullptr,readability-implicit-bool-conversion): operator<=> misleads
// them.

// The functions, sites, stacks, communicators and texts of a whole run, each under one id. It is
// filled when the run is opened, and is constant from then on, so all threads and processes agree
// on the ids. Site, stack, communicator and text 0 stand for none.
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
    // In place of a module: the offset is an index into its stack's script.
    static constexpr uint32_t kInScript = ~uint32_t{0};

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

  // Each is innermost first. A site's script, where it has one, stands in for its addresses. A
  // sample's lies among them, where they say.
  struct Stack {
    std::vector<Address> addresses;
    std::vector<ScriptLine> script;

    auto operator<=>(const Stack&) const = default;
  };

  struct Site {
    uint32_t function = 0;
    uint32_t stack = 0;
    bool device_memory = false;
    bool awaits = false;    // It waits for an operation of torch.distributed that has this name.
    uint32_t datatype = 0;  // A text.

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
    std::vector<std::pair<std::string, uint32_t>> symbols;  // With their texts.
  };
  struct Translation {
    std::vector<uint32_t> sites{0};
    std::vector<uint32_t> texts;
  };

  Catalog() { InternText(""); }
  Catalog(const Catalog&) = delete;
  Catalog& operator=(const Catalog&) = delete;
  Catalog(Catalog&&) = default;
  Catalog& operator=(Catalog&&) = default;

  uint32_t InternFunction(const std::string& name);
  uint32_t InternModule(const Module& module);
  uint32_t InternStack(const Stack& stack);
  uint32_t InternSite(const Site& site);
  uint32_t InternCommunicator(const Communicator& communicator);
  uint32_t InternText(const std::string& text);
  // Its text is demangled.
  uint32_t InternSymbol(const std::string& symbol);

  // These give the ids that those gave. They throw DecodeError for what is not there, as when a
  // trace has changed since.
  uint32_t FindFunction(const std::string& name) const;
  uint32_t FindModule(const Module& module) const;
  uint32_t FindStack(const Stack& stack) const;
  uint32_t FindSite(const Site& site) const;
  uint32_t FindCommunicator(uint64_t key) const;
  uint32_t FindText(const std::string& text) const;
  uint32_t FindSymbol(const std::string& symbol) const;

  Contents Export() const;
  // An empty one gives everything the id that it had.
  Translation Absorb(Contents other);

  // For Pack.
  template <typename Archive>
  void save(Archive& archive) const {
    archive(Export());
  }
  template <typename Archive>
  void load(Archive& archive) {
    Contents contents;
    archive(contents);
    Absorb(std::move(contents));
  }

  const std::string& text(uint32_t id) const { return *texts_[id]; }
  const std::vector<std::string>& functions() const { return functions_; }
  const Module& module(uint32_t id) const { return modules_[id]; }
  const std::vector<Stack>& stacks() const { return stacks_; }
  const std::vector<Site>& sites() const { return sites_; }
  const std::vector<Communicator>& communicators() const { return communicators_; }
  const Site& site(uint32_t id) const { return sites_[id]; }
  const std::string& FunctionAt(uint32_t site) const { return functions_[sites_[site].function]; }
  const FunctionInfo& InfoAt(uint32_t site) const { return *site_infos_[site]; }
  Role RoleAt(uint32_t site) const { return InfoAt(site).role; }
  const CudaInfo& CudaInfoOf(uint32_t text) const { return cuda_infos_[text]; }
  const Communicator& communicator(uint32_t id) const { return communicators_[id]; }

 private:
  std::vector<std::string> functions_;
  std::vector<Module> modules_;
  std::vector<Stack> stacks_{1};
  std::vector<Site> sites_{1};
  std::vector<Communicator> communicators_{1};
  std::vector<const FunctionInfo*> site_infos_{&InfoOf("")};
  std::vector<CudaInfo> cuda_infos_;  // By text.
  std::unordered_map<std::string, uint32_t> function_ids_;
  std::map<Module, uint32_t> module_ids_;
  std::map<Stack, uint32_t> stack_ids_;
  std::map<Site, uint32_t> site_ids_;
  std::unordered_map<uint64_t, uint32_t> communicator_ids_;
  std::vector<const std::string*> texts_;  // The keys of text_ids_.
  std::unordered_map<std::string, uint32_t> text_ids_;
  std::unordered_map<std::string, uint32_t> symbol_ids_;
};
LIBPROF_PACK(Catalog::Module, path, build_id, process_id)
LIBPROF_PACK(Catalog::Stack, addresses, script)
LIBPROF_PACK(Catalog::Communicator, key, size, origin, name, renamings, kind, inter)
LIBPROF_PACK(Catalog::Contents, functions, modules, stacks, sites, communicators, texts, symbols)

}  // namespace libprof
