#include "preload/imports.h"

#include <sched.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <span>

namespace libprof {
namespace {

using Relocations = std::span<const ElfW(Rela)>;

#if defined(__x86_64__)
constexpr uint64_t kJumpSlot = R_X86_64_JUMP_SLOT;
bool HoldsAddress(uint64_t type) {
  return type == kJumpSlot || type == R_X86_64_GLOB_DAT || type == R_X86_64_64;
}
#else
constexpr uint64_t kJumpSlot = R_AARCH64_JUMP_SLOT;
bool HoldsAddress(uint64_t type) {
  return type == kJumpSlot || type == R_AARCH64_GLOB_DAT || type == R_AARCH64_ABS64;
}
#endif

// Held while a read-only page is writable. Without it, one thread could protect the page again just
// before another stores into it. The lock holds the pid of its owner, so a forked child that has
// inherited it in the locked state takes it over, and no fork handler is needed.
class UnsealLock {
 public:
  UnsealLock() noexcept {
    const pid_t self = getpid();
    while (owner_.exchange(self) == self) sched_yield();
  }
  UnsealLock(const UnsealLock&) = delete;
  UnsealLock& operator=(const UnsealLock&) = delete;
  ~UnsealLock() { owner_ = 0; }

 private:
  static inline std::atomic<pid_t> owner_ = 0;
};

class Module {
 public:
  explicit Module(const dl_phdr_info& info)
      : bias_(info.dlpi_addr), segments_(info.dlpi_phdr, info.dlpi_phnum) {
    for (const ElfW(Phdr) & segment : segments_) {
      if (segment.p_type != PT_DYNAMIC) continue;
      entries_ = reinterpret_cast<const ElfW(Dyn)*>(bias_ + segment.p_vaddr);
      for (const auto* entry = entries_; entry->d_tag != DT_NULL; ++entry) {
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

  bool Needs(std::string_view file_name) const {
    for (const auto* entry = entries_; entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
      if (entry->d_tag == DT_NEEDED &&
          FileName(Table<char>(DT_STRTAB) + entry->d_un.d_val) == file_name)
        return true;
    }
    return false;
  }

  const void* Load(uintptr_t offset) const {
    const void* value = nullptr;
    std::memcpy(&value, reinterpret_cast<const void*>(bias_ + offset), sizeof value);
    return value;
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
    if (!sealed) return __atomic_store_n(slot, value, __ATOMIC_RELAXED);
    const UnsealLock lock;
    if (mprotect(page, page_bytes, PROT_READ | PROT_WRITE) != 0) return;
    __atomic_store_n(slot, value, __ATOMIC_RELAXED);
    mprotect(page, page_bytes, PROT_READ);
  }

 private:
  uintptr_t bias_;
  std::span<const ElfW(Phdr)> segments_;
  const ElfW(Dyn) * entries_ = nullptr;
  std::array<uintptr_t, DT_NUM> dynamic_{};
};

}  // namespace

void RedirectImports(const dl_phdr_info& module,
                     const std::function<void*(const Import&)>& choose) {
  const Module loaded(module);
  const auto* symbols = loaded.Table<ElfW(Sym)>(DT_SYMTAB);
  const char* names = loaded.Table<char>(DT_STRTAB);
  for (const Relocations relocations :
       {loaded.RelocationsAt(DT_JMPREL, DT_PLTRELSZ), loaded.RelocationsAt(DT_RELA, DT_RELASZ)}) {
    for (const ElfW(Rela) & relocation : relocations) {
      if (!HoldsAddress(ELF64_R_TYPE(relocation.r_info)) || relocation.r_addend != 0) continue;
      const ElfW(Sym)& symbol = symbols[ELF64_R_SYM(relocation.r_info)];
      if (ELF64_ST_TYPE(symbol.st_info) == STT_OBJECT) continue;
      const Import import{names + symbol.st_name, loaded.Load(relocation.r_offset),
                          symbol.st_shndx != SHN_UNDEF,
                          ELF64_R_TYPE(relocation.r_info) == kJumpSlot};
      if (void* target = choose(import)) loaded.Store(relocation.r_offset, target);
    }
  }
}

void VisitImports(const dl_phdr_info& module, const std::function<void(const Import&)>& visit) {
  RedirectImports(module, [&](const Import& import) {
    visit(import);
    return nullptr;
  });
}

bool RedirectEverywhere(std::string_view name, void* target) {
  struct Request {
    std::string_view name;
    void* target;
    bool found;
  } request{name, target, false};
  const auto redirect = [](dl_phdr_info* module, size_t /*size*/, void* context) {
    Request& wanted = *static_cast<Request*>(context);
    if (Holds(*module, wanted.target)) return 0;
    RedirectImports(*module, [&wanted](const Import& import) {
      const bool matches = import.name == wanted.name && !import.is_own;
      wanted.found = wanted.found || matches;
      return matches ? wanted.target : nullptr;
    });
    return 0;
  };
  dl_iterate_phdr(redirect, &request);
  return request.found;
}

void StorePointer(const dl_phdr_info& module, const void* slot, void* value) {
  Module(module).Store(reinterpret_cast<uintptr_t>(slot) - module.dlpi_addr, value);
}

bool ImportsName(const dl_phdr_info& module, std::string_view name) {
  bool found = false;
  VisitImports(module, [&](const Import& import) { found = found || import.name == name; });
  return found;
}

bool ProgramImports(std::string_view name) {
  const auto program = ModuleHolding(reinterpret_cast<const void*>(getauxval(AT_PHDR)));
  return program && ImportsName(*program, name);
}

bool Needs(const dl_phdr_info& module, std::string_view path) noexcept {
  return Module(module).Needs(FileName(path));
}

}  // namespace libprof
