// dlclose, which is intercepted because the next library may be loaded where the last one was, and
// its calls would then be taken for the last one's.

#include <dlfcn.h>

#include "collector/site_table.h"
#include "preload/handle_epoch.h"

extern "C" [[gnu::visibility("default")]] int dlclose(void* handle) noexcept {
  static constinit std::atomic<int (*)(void*)> next = nullptr;
  if (next == nullptr) next = reinterpret_cast<int (*)(void*)>(dlsym(RTLD_NEXT, "dlclose"));
  const uint64_t unloads = libprof::Unloads();
  const int result = next.load()(handle);
  if (libprof::Unloads() != unloads) {
    libprof::SiteTable::NoteUnload();
    ++libprof::handle_epoch;
  }
  return result;
}
