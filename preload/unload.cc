// dlclose, which is intercepted because the next library may be loaded where the last one was, and
// its calls would then be taken for the last one's. It is also the last chance to see that a
// plugin's calls have escaped.

#include <dlfcn.h>

#include "collector/site_table.h"
#include "preload/handle_epoch.h"
#include "preload/mpi/hooks.h"
#include "preload/mpi/other_mpis.h"
#include "preload/mpi/session.h"

extern "C" [[gnu::visibility("default")]] int dlclose(void* handle) noexcept {
  static constinit std::atomic<int (*)(void*)> next = nullptr;
  if (next == nullptr) next = reinterpret_cast<int (*)(void*)>(dlsym(RTLD_NEXT, "dlclose"));
  if (libprof::mpi::ready_thread != nullptr) libprof::mpi::HookNewModules();
  const uint64_t unloads = libprof::Unloads();
  const int result = next.load()(handle);
  if (libprof::Unloads() != unloads) {
    libprof::SiteTable::NoteUnload();
    libprof::mpi::ForgetCallers();
    ++libprof::handle_epoch;
  }
  return result;
}
