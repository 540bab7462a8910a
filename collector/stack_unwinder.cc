#include "collector/stack_unwinder.h"

#include <libunwind.h>
#include <link.h>

#include <algorithm>
#include <cstring>
#include <span>
#include <utility>

#include "collector/libunwind.h"
#include "proto/format.h"

// libunwind's names are macros for those of one architecture.
#define LIBPROF_QUOTED(name) #name
#define LIBPROF_SYMBOL(name) LIBPROF_QUOTED(name)

namespace libprof {
namespace {

// libunwind is told of a remote process. Its stack is the copy, and its tables are our own.
class Libunwind final : public StackUnwinder {
 public:
  bool Load() {
    void* library =
        OpenLibunwind("libunwind-" LIBPROF_SYMBOL(UNW_TARGET) ".so.8", "LIBPROF_SAMPLE");
    decltype(&unw_create_addr_space) create = nullptr;
    decltype(&unw_get_accessors) accessors_of = nullptr;
    decltype(&unw_set_caching_policy) set_caching = nullptr;
    unw_addr_space_t* local = nullptr;
    if (library == nullptr || !FindIn(library, LIBPROF_SYMBOL(unw_create_addr_space), create) ||
        !FindIn(library, LIBPROF_SYMBOL(unw_get_accessors), accessors_of) ||
        !FindIn(library, LIBPROF_SYMBOL(unw_set_caching_policy), set_caching) ||
        !FindIn(library, LIBPROF_SYMBOL(unw_local_addr_space), local) ||
        !FindIn(library, LIBPROF_SYMBOL(unw_init_remote), init_) ||
        !FindIn(library, LIBPROF_SYMBOL(unw_step), step_) ||
        !FindIn(library, LIBPROF_SYMBOL(unw_get_reg), get_register_) ||
        !FindIn(library, LIBPROF_SYMBOL(unw_flush_cache), flush_)) {
      return false;
    }
    space_ = create(accessors_of(*local), 0);
    if (space_ == nullptr) return false;
    // Changed in place: the loaded version may have more of them than our header knows.
    unw_accessors_t& accessors = *accessors_of(space_);
    accessors.get_dyn_info_list_addr = [](unw_addr_space_t, unw_word_t*, void*) {
      return -static_cast<int>(UNW_ENOINFO);
    };
    accessors.access_mem = ReadMemory;
    accessors.access_reg = ReadRegister;
    // From version 1.8, a new space has no way to find modules, and calls a null pointer.
    if (void* set = dlsym(library, LIBPROF_SYMBOL(UNW_OBJ(set_iterate_phdr_function)))) {
      reinterpret_cast<void (*)(unw_addr_space_t, decltype(&dl_iterate_phdr))>(set)(
          space_, dl_iterate_phdr);
    } else {
      dlerror();  // The program must not find our error.
    }
    return set_caching(space_, UNW_CACHE_GLOBAL) == 0;
  }

  void Unwind(const StackCopy& stack, std::vector<uintptr_t>& callers) override {
    FindSegments();
    callers.clear();
    stack_ = &stack;
    unw_cursor_t cursor;
    if (init_(&cursor, space_, this) != 0) return;
    for (unw_word_t address = 0; callers.size() + 1 < kMaxStackDepth && step_(&cursor) > 0 &&
                                 get_register_(&cursor, UNW_REG_IP, &address) == 0 &&
                                 address != 0;) {
      callers.push_back(address);
    }
  }

 private:
  using Segment = std::pair<uintptr_t, uintptr_t>;  // Its end, and its begin.

  static int ReadMemory(unw_addr_space_t /*space*/, unw_word_t address, unw_word_t* value,
                        int writes, void* context) {
    const auto& self = *static_cast<const Libunwind*>(context);
    const std::string_view bytes = self.stack_->bytes;
    const uint64_t offset = address - self.stack_->registers[StackCopy::kStackPointer];
    if (writes != 0) return -UNW_EINVAL;
    if (bytes.size() >= sizeof *value && offset <= bytes.size() - sizeof *value) {
      std::memcpy(value, &bytes[offset], sizeof *value);
      return 0;
    }
    const auto segment = std::ranges::upper_bound(self.segments_, address, {}, &Segment::first);
    if (segment == self.segments_.end() || address < segment->second ||
        segment->first - address < sizeof *value) {
      return -UNW_EINVAL;
    }
    *value = ReadAnywhere(address);
    return 0;
  }

  // A guess at a frame may lead to any part of a module.
  __attribute__((no_sanitize("address", "undefined"))) static unw_word_t ReadAnywhere(
      uintptr_t address) {
    using Unaligned [[gnu::aligned(1), gnu::may_alias]] = unw_word_t;
    return *reinterpret_cast<const Unaligned*>(address);
  }

  static int ReadRegister(unw_addr_space_t /*space*/, unw_regnum_t number, unw_word_t* value,
                          int writes, void* context) {
    const auto& registers = static_cast<const Libunwind*>(context)->stack_->registers;
    if (writes != 0 || static_cast<size_t>(number) >= registers.size()) return -UNW_EBADREG;
    *value = registers[number];
    return 0;
  }

  // Those that can be written count too: C++'s tables point to its personality routine there.
  static int AddSegments(dl_phdr_info* module, size_t /*size*/, void* context) noexcept {
    constexpr uintptr_t kPageMask = 4095;
    auto& self = *static_cast<Libunwind*>(context);
    if (const uint64_t changes = module->dlpi_adds + module->dlpi_subs; !self.refreshing_) {
      if (std::exchange(self.changes_, changes) == changes) return 1;
      self.refreshing_ = true;
      self.segments_.clear();
    }
    try {
      for (const ElfW(Phdr) & segment : std::span(module->dlpi_phdr, module->dlpi_phnum)) {
        const uintptr_t begin = module->dlpi_addr + segment.p_vaddr;
        if (segment.p_type == PT_LOAD && (segment.p_flags & PF_R) != 0) {
          self.segments_.emplace_back((begin + segment.p_filesz + kPageMask) & ~kPageMask, begin);
        }
      }
      return 0;
    } catch (const std::bad_alloc&) {
      return 1;
    }
  }

  void FindSegments() {
    dl_iterate_phdr(AddSegments, this);
    if (!std::exchange(refreshing_, false)) return;
    std::ranges::sort(segments_);
    flush_(space_, 0, 0);
  }

  decltype(&unw_init_remote) init_ = nullptr;
  decltype(&unw_step) step_ = nullptr;
  decltype(&unw_get_reg) get_register_ = nullptr;
  decltype(&unw_flush_cache) flush_ = nullptr;
  unw_addr_space_t space_ = nullptr;
  const StackCopy* stack_ = nullptr;
  std::vector<Segment> segments_;  // What may be read of the modules, ascending.
  uint64_t changes_ = 0;           // Of the loader's list, when they were found.
  bool refreshing_ = false;
};

}  // namespace

std::unique_ptr<StackUnwinder> StackUnwinder::Load() {
  auto unwinder = std::make_unique<Libunwind>();
  return unwinder->Load() ? std::move(unwinder) : nullptr;
}

}  // namespace libprof
