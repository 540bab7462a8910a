#include "preload/imports.h"

#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <span>

namespace libprof {
namespace {

using Relocations = std::span<const ElfW(Rela)>;

bool HoldsAddress(uint64_t type) {
#if defined(__x86_64__)
  return type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT || type == R_X86_64_64;
#else
  return type == R_AARCH64_JUMP_SLOT || type == R_AARCH64_GLOB_DAT || type == R_AARCH64_ABS64;
#endif
}

class Module {
 public:
  explicit Module(const dl_phdr_info& info)
      : bias_(info.dlpi_addr), segments_(info.dlpi_phdr, info.dlpi_phnum) {
    for (const ElfW(Phdr) & segment : segments_) {
      if (segment.p_type != PT_DYNAMIC) continue;
      for (const auto* entry = reinterpret_cast<const ElfW(Dyn)*>(bias_ + segment.p_vaddr);
           entry->d_tag != DT_NULL; ++entry) {
        if (entry->d_tag < DT_NUM)
          dynamic_.at(static_cast<size_t>(entry->d_tag)) = entry->d_un.d_val;
      }
    }
  }

  // The loader has added the bias to these in place, unless they are read-only.
  template <typename T>
  const T* Table(int tag) const {
    const uintptr_t address = dynamic_.at(tag);
    return reinterpret_cast<const T*>(address < bias_ ? address + bias_ : address);
  }

  Relocations RelocationsAt(int tag, int size_tag) const {
    return {Table<ElfW(Rela)>(tag),
            dynamic_.at(tag) != 0 ? dynamic_.at(size_tag) / sizeof(ElfW(Rela)) : 0};
  }

  void Store(uintptr_t offset, void* value) const {
    const auto page_bytes = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
    const auto page_of = [&](uintptr_t at) { return (bias_ + at) & ~(page_bytes - 1); };
    bool writable = false;
    bool sealed = false;  // The loader has made it read-only since, as it does with whole pages.
    for (const ElfW(Phdr) & segment : segments_) {
      const uintptr_t end = segment.p_vaddr + segment.p_memsz;
      if (segment.p_type == PT_LOAD && offset >= segment.p_vaddr && offset < end) {
        writable = (segment.p_flags & PF_W) != 0;
      } else if (segment.p_type == PT_GNU_RELRO) {
        sealed = page_of(offset) >= page_of(segment.p_vaddr) && page_of(offset) < page_of(end);
      }
    }
    void** slot = reinterpret_cast<void**>(bias_ + offset);
    void* page = reinterpret_cast<void*>(page_of(offset));
    // A null slot is a weak import that the module did not find.
    if (!writable || *slot == value || *slot == nullptr) return;
    if (sealed && mprotect(page, page_bytes, PROT_READ | PROT_WRITE) != 0) return;
    __atomic_store_n(slot, value, __ATOMIC_RELAXED);
    if (sealed) mprotect(page, page_bytes, PROT_READ);
  }

 private:
  uintptr_t bias_;
  std::span<const ElfW(Phdr)> segments_;
  std::array<uintptr_t, DT_NUM> dynamic_{};
};

}  // namespace

void RedirectImports(const dl_phdr_info& module,
                     const std::function<void*(std::string_view)>& choose) {
  const Module loaded(module);
  const auto* symbols = loaded.Table<ElfW(Sym)>(DT_SYMTAB);
  const char* names = loaded.Table<char>(DT_STRTAB);
  for (const Relocations relocations :
       {loaded.RelocationsAt(DT_JMPREL, DT_PLTRELSZ), loaded.RelocationsAt(DT_RELA, DT_RELASZ)}) {
    for (const ElfW(Rela) & relocation : relocations) {
      if (!HoldsAddress(ELF64_R_TYPE(relocation.r_info)) || relocation.r_addend != 0) continue;
      const ElfW(Sym)& symbol = symbols[ELF64_R_SYM(relocation.r_info)];
      if (symbol.st_shndx != SHN_UNDEF) continue;
      if (void* target = choose(names + symbol.st_name)) loaded.Store(relocation.r_offset, target);
    }
  }
}

}  // namespace libprof
