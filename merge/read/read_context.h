#pragma once

#include "merge/base/progress.h"
#include "merge/model/catalog.h"

namespace libprof {

// What readers found in frames that passed their checksum and still would not decode.
struct Losses {
  std::vector<std::string> warnings;
  uint64_t events = 0;

  void Merge(const Losses& other) {
    warnings.insert(warnings.end(), other.warnings.begin(), other.warnings.end());
    events += other.events;
  }
};
LIBPROF_PACK(Losses, warnings, events)

// What the readers of one task share. Each pass finds the same losses, so only the first need tell.
class ReadContext {
 public:
  explicit ReadContext(const Catalog& frozen, Progress* progress = nullptr)
      : catalog(frozen), progress_(progress) {}

  // For the one pass that fills a catalog.
  static ReadContext Filling(Catalog& catalog, Progress* progress = nullptr) {
    ReadContext context(catalog, progress);
    context.filling_ = &catalog;
    return context;
  }

  void NoteRead(uint64_t bytes) {
    if (progress_ != nullptr) progress_->Add(bytes);
  }

  uint32_t IdOfFunction(const std::string& name) {
    return filling_ != nullptr ? filling_->InternFunction(name) : catalog.FindFunction(name);
  }
  uint32_t IdOfText(const std::string& text) {
    return filling_ != nullptr ? filling_->InternText(text) : catalog.FindText(text);
  }
  uint32_t IdOfSymbol(const std::string& name) {
    return filling_ != nullptr ? filling_->InternSymbol(name) : catalog.FindSymbol(name);
  }
  uint32_t IdOf(const Catalog::Module& module) {
    return filling_ != nullptr ? filling_->InternModule(module) : catalog.FindModule(module);
  }
  uint32_t IdOf(const Catalog::Stack& stack) {
    return filling_ != nullptr ? filling_->InternStack(stack) : catalog.FindStack(stack);
  }
  uint32_t IdOf(const Catalog::Site& site) {
    return filling_ != nullptr ? filling_->InternSite(site) : catalog.FindSite(site);
  }
  uint32_t IdOf(const Catalog::Communicator& own) {
    return filling_ != nullptr ? filling_->InternCommunicator(own)
                               : catalog.FindCommunicator(own.key);
  }

  const Catalog& catalog;
  Losses losses;

 private:
  Catalog* filling_ = nullptr;
  Progress* progress_;
};

}  // namespace libprof
