#include "collector/module_table.h"

#include <link.h>

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "proto/message_writer.h"

namespace libprof {
namespace {

constexpr size_t kMaxBuildIdBytes = 64;

std::string_view FindBuildId(std::string_view notes, size_t alignment) {
  const auto aligned = [&](size_t bytes) { return (bytes + alignment - 1) & ~(alignment - 1); };
  while (notes.size() >= sizeof(ElfW(Nhdr))) {
    ElfW(Nhdr) note{};
    std::memcpy(&note, notes.data(), sizeof note);
    const size_t value_at = aligned(sizeof note + note.n_namesz);
    if (value_at + note.n_descsz > notes.size()) break;
    if (note.n_type == NT_GNU_BUILD_ID && notes.substr(sizeof note).starts_with("GNU")) {
      return notes.substr(value_at, std::min<size_t>(note.n_descsz, kMaxBuildIdBytes));
    }
    notes.remove_prefix(std::min(notes.size(), aligned(value_at + note.n_descsz)));
  }
  return {};
}

struct Search {
  uintptr_t address;
  ModuleInfo module;
};

// The views that this leaves stay valid while the module is loaded.
int VisitModule(dl_phdr_info* object, size_t /*size*/, void* context) {
  Search& search = *static_cast<Search*>(context);
  ModuleInfo module{.path = object->dlpi_name,
                    .build_id = {},
                    .load_bias = object->dlpi_addr,
                    .begin_address = ~uint64_t{0}};
  const std::span segments(object->dlpi_phdr, object->dlpi_phnum);
  for (const ElfW(Phdr) & segment : segments) {
    if (segment.p_type != PT_LOAD) continue;
    const uint64_t begin = object->dlpi_addr + segment.p_vaddr;
    module.begin_address = std::min(module.begin_address, begin);
    module.end_address = std::max(module.end_address, begin + segment.p_memsz);
  }
  if (search.address < module.begin_address || search.address >= module.end_address) return 0;
  for (const ElfW(Phdr) & segment : segments) {
    if (segment.p_type != PT_NOTE || !module.build_id.empty()) continue;
    const auto* notes = reinterpret_cast<const char*>(object->dlpi_addr + segment.p_vaddr);
    module.build_id = FindBuildId({notes, segment.p_memsz}, segment.p_align == 8 ? 8 : 4)
                          .substr(0, kMaxBuildIdBytes);
  }
  search.module = module;
  return 1;
}

// The loader leaves the program's own name empty, and keeps relative names as it was given them.
std::string FullPath(std::string_view loader_name) {
  std::error_code ignored;
  if (loader_name.empty()) return std::filesystem::read_symlink("/proc/self/exe", ignored);
  // One with no folder is not a file, such as the kernel's own.
  if (loader_name.find('/') == std::string_view::npos && loader_name.starts_with("linux-")) {
    return std::string(loader_name);
  }
  return std::filesystem::absolute(loader_name, ignored);
}

}  // namespace

uint64_t Unloads() noexcept {
  uint64_t unloads = 0;
  dl_iterate_phdr(
      [](dl_phdr_info* module, size_t /*size*/, void* out) {
        *static_cast<uint64_t*>(out) = module->dlpi_subs;
        return 1;
      },
      &unloads);
  return unloads;
}

ModuleTable::Address ModuleTable::Intern(uintptr_t address, std::string& definitions) {
  const auto known = std::ranges::find_if(modules_, [&](const Module& module) {
    return address >= module.begin && address < module.end;
  });
  if (known != modules_.end()) return {known->id, address - known->load_bias};
  Search search{.address = address, .module = {}};
  if (dl_iterate_phdr(VisitModule, &search) == 0) return {0, address};
  ModuleInfo& module = search.module;
  const std::string path = FullPath(module.path).substr(0, kMaxPathBytes);
  module.path = path;
  const auto id =
      list_ != nullptr ? list_->IdOf(module) : static_cast<uint32_t>(modules_.size() + 1);
  modules_.push_back({module.begin_address, module.end_address, module.load_bias, id});
  WriteModule(id, module, definitions);
  return {id, address - module.load_bias};
}

void ModuleTable::InternAll(std::span<const uintptr_t> addresses, size_t max_bytes,
                            std::string& definitions, std::vector<uint64_t>& pairs) {
  for (const uintptr_t address : addresses) {
    const size_t before = definitions.size();
    const Address found = Intern(address, definitions);
    if (definitions.size() > std::max(before, max_bytes)) {
      definitions.resize(before);
      modules_.pop_back();
      return;
    }
    pairs.insert(pairs.end(), {found.module, found.address});
  }
}

}  // namespace libprof
