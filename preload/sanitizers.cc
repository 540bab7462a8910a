// AddressSanitizer's shared runtime refuses to start unless it is the first library, lest an
// earlier one take its malloc. We take none of its functions, so the check is switched off.
//
// The runtime calls these while it starts, before any constructor. They use nothing that it
// intercepts but dlsym, which it uses itself by then.

#include <dlfcn.h>
#include <link.h>

// For our own sanitized build, whose checks do not work yet.
#define LIBPROF_UNCHECKED __attribute__((no_sanitize("address", "undefined")))

namespace libprof {
namespace {

bool is_constructed = false;
bool has_set_option = false;
link_map* hidden_module = nullptr;
char* hidden_name = nullptr;

LIBPROF_UNCHECKED const char* NextOptions(const char* function) {
  const auto next = reinterpret_cast<const char* (*)()>(dlsym(RTLD_NEXT, function));
  const char* options = next != nullptr ? next() : nullptr;
  return options != nullptr ? options : "";
}

// The check passes over the kernel's own module, which it knows by this prefix.
LIBPROF_UNCHECKED void HideName() {
  for (link_map* module = _r_debug.r_map; module != nullptr; module = module->l_next) {
    if (module->l_ld != _DYNAMIC) continue;
    hidden_module = module;
    hidden_name = module->l_name;
    module->l_name = const_cast<char*>("linux-libprof");
  }
}

// Before our other constructors, which ask for the name.
[[gnu::constructor(101)]] void RestoreName() {
  is_constructed = true;
  if (hidden_module != nullptr) hidden_module->l_name = hidden_name;
}

}  // namespace
}  // namespace libprof

// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" [[gnu::visibility("default")]] LIBPROF_UNCHECKED const char* __asan_default_options() {
  const char* options = libprof::NextOptions("__asan_default_options");
  libprof::has_set_option = *options == '\0';
  return *options == '\0' ? "verify_asan_link_order=0" : options;
}

// The runtime asks this next. It is our only chance where the program has options of its own.
extern "C" [[gnu::visibility("default")]] LIBPROF_UNCHECKED const char* __lsan_default_options() {
  using namespace libprof;
  if (!has_set_option && !is_constructed && hidden_module == nullptr) HideName();
  return NextOptions("__lsan_default_options");
}
// NOLINTEND(bugprone-reserved-identifier)
