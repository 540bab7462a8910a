#include "merge/symbols/source_names.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <utility>

#include "merge/base/error.h"
#include "merge/base/formatter.h"
#include "proto/hash.h"

namespace libprof {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxNamedModules = 4;

uint64_t KeyOf(const Catalog::Module& module) {
  return HashWords({HashBytes(module.path), HashBytes(module.build_id), module.process_id});
}

bool IsEmpty(const std::vector<Source>& frames) {
  return frames.front().function.empty() && frames.front().line == 0;
}

}  // namespace

SourceNames::SourceNames(const Run& run)
    : run_(run),
      catalog_(run.catalog),
      stored_(LoadNames(run.folder, warnings_)),
      stacks_(catalog_.stacks().size()) {}

const std::vector<Source>& SourceNames::OfStack(uint32_t stack) {
  const std::scoped_lock lock(mutex_);
  std::vector<Source>& frames = stacks_[stack];
  if (!frames.empty()) return frames;
  const Catalog::Stack& own = catalog_.stacks()[stack];
  for (const Catalog::ScriptLine& line : own.script) {
    frames.push_back({catalog_.text(line.function), catalog_.text(line.file), line.line});
  }
  if (!frames.empty()) return frames;
  for (const Catalog::Address& address : own.addresses) {
    std::ranges::copy(Named(address), std::back_inserter(frames));
  }
  return frames;
}

const std::vector<Source>& SourceNames::At(const Catalog::Stack& stack,
                                           const Catalog::Address& address) {
  const std::scoped_lock lock(mutex_);
  if (address.module != Catalog::Address::kInScript) return Named(address);
  const Catalog::ScriptLine& line = stack.script[address.offset];
  std::vector<Source>& frames = lines_[line];
  if (frames.empty())
    frames = {{catalog_.text(line.function), catalog_.text(line.file), line.line}};
  return frames;
}

const std::vector<Source>& SourceNames::Named(const Catalog::Address& address) {
  std::vector<Source>& frames = addresses_[address];
  if (!frames.empty()) return frames;
  frames = FramesAt(address);
  for (Source& source : frames) source.address = TextOf(address);
  return frames;
}

std::vector<Catalog::Address> SourceNames::NamedAddresses() const {
  const std::scoped_lock lock(mutex_);
  std::vector<Catalog::Address> named;
  named.reserve(addresses_.size());
  for (const auto& [address, frames] : addresses_) named.push_back(address);
  return named;
}

Source SourceNames::OfSite(uint32_t site) {
  const std::vector<Source>& frames = OfStack(catalog_.site(site).stack);
  return frames.empty() ? Source{} : frames.front();
}

std::string SourceNames::AddressOfSite(uint32_t site) const {
  const Catalog::Stack& stack = catalog_.stacks()[catalog_.site(site).stack];
  return stack.addresses.empty() ? "" : TextOf(stack.addresses.front());
}

std::string SourceNames::TextOf(const Catalog::Address& address) const {
  const std::string module = fs::path(catalog_.module(address.module).path).filename();
  return fmt::format("{}{}{:#x}", module, module.empty() ? "" : "+", address.offset);
}

std::vector<Source> SourceNames::FramesAt(const Catalog::Address& address) {
  const std::pair key(KeyOf(catalog_.module(address.module)), address.offset);
  const auto stored = stored_.find(key);
  // With no line it is looked up again, since debug information may have been installed since.
  if (stored != stored_.end() && stored->second.front().line != 0) return stored->second;

  Origin& origin = OriginOf(address.module);
  // The call is the instruction before the one that it returns to.
  std::vector<Source> frames{origin.jit ? origin.jit->At(address.offset - 1) : Source{}};
  if (origin.binary) frames = origin.binary->FramesAt(address.offset - 1);
  if (stored != stored_.end() && frames.front().line == 0) return stored->second;
  if (origin.binary || !IsEmpty(frames)) {
    stored_[key] = frames;
    has_new_ = true;
  } else {
    origin.missed = true;
  }
  return frames;
}

SourceNames::Origin& SourceNames::OriginOf(uint32_t module) {
  const auto [entry, added] = origins_.try_emplace(module);
  const Catalog::Module& own = catalog_.module(module);
  if (added && own.path.starts_with('/')) FindBinary(own, entry->second);
  if (added && own.path.empty() && own.process_id != 0) {
    const auto rank = std::ranges::find(run_.ranks, own.process_id,
                                        [](const RankTrace& trace) { return trace.process.id; });
    entry->second.jit = std::make_unique<JitMap>(rank->process, run_.folder);
  }
  return entry->second;
}

void SourceNames::FindBinary(const Catalog::Module& module, Origin& origin) const {
  const auto start_ns = static_cast<int64_t>(run_.ranks.front().process.start_unix_ns);
  origin.fault = "is missing";
  for (const fs::path& path :
       {fs::path(module.path), run_.folder / fs::path(module.path).filename()}) {
    std::unique_ptr<Binary> binary = Binary::Open(path);
    if (!binary) continue;
    origin.fault = "has been rebuilt";
    if (binary->BuildId() != module.build_id) continue;
    origin.fault = "has no build id, and is newer than the run";
    if (module.build_id.empty() && ModifiedAt(path) > start_ns) continue;
    origin = {.binary = std::move(binary)};
    return;
  }
}

void SourceNames::Finish(std::vector<std::string>& warnings) {
  const std::scoped_lock lock(mutex_);
  if (std::exchange(has_new_, false) && !run_.folder.empty()) SaveNames(run_.folder, stored_);
  std::ranges::move(std::exchange(warnings_, {}), std::back_inserter(warnings));
  std::vector<std::string> faults;
  for (const auto& [module, origin] : origins_) {
    if (!origin.missed || origin.fault.empty()) continue;
    faults.push_back(Show(catalog_.module(module).path) + " " + origin.fault);
  }
  if (faults.empty()) return;
  if (const size_t count = faults.size(); count > kMaxNamedModules) {
    faults.resize(kMaxNamedModules);
    faults.back() =
        fmt::format("{} are missing or changed", Count(count - kMaxNamedModules + 1, "other"));
  }
  warnings.push_back(fmt::format(
      "some sites have no source line, only a module and an offset: {}.\nRun prof where the job "
      "ran, or copy the build that ran into the run's folder.",
      fmt::join(faults, "; ")));
}

}  // namespace libprof
