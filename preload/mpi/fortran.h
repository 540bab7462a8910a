// Fortran calls. Their entry points here only note the user's call site and go on to the MPI's own
// binding, which converts the arguments as only it can and calls C. There the wrapper takes the
// note. A binding that calls the PMPI_ name has that import hooked.
#pragma once

#include <utility>

#include "collector/function.h"
#include "preload/handle_epoch.h"
#include "preload/mpi/next.h"
#include "preload/mpi/other_mpis.h"

namespace libprof::mpi {

// Where a call came from.
struct Origin {
  const void* site;
  Route route;
};

// Of the Fortran call that is on its way to C. Its site is null if there is none.
[[gnu::tls_model("initial-exec")]] extern thread_local constinit Origin fortran_origin;

// Set while a binding has a call whose buffer may be an array section. It describes one that is not
// contiguous by datatypes of its own, which are no calls of the program's.
[[gnu::tls_model("initial-exec")]] extern thread_local constinit bool passes_section;

// Forwards one of those datatype calls without recording it. The next array section may get the
// same handle for a type of another size, so all cached sizes are invalidated.
template <typename... Arguments>
int ForSection(Next& next, Route route, Arguments... arguments) {
  const int result = next.Call(route, arguments...);
  ++handle_epoch;
  return result;
}

[[gnu::always_inline]] inline const void* SiteOf(const void* return_address) noexcept {
  return fortran_origin.site != nullptr ? fortran_origin.site : return_address;
}

[[gnu::always_inline]] inline Origin TakeOrigin(const void* return_address) noexcept {
  if (fortran_origin.site == nullptr) [[likely]]
    return {return_address, kMpiRoute};
  return {std::exchange(fortran_origin.site, nullptr), fortran_origin.route};
}

// Takes the place of a Fortran binding's call of a PMPI_ name. A call that did not come through one
// of our Fortran entry points is only forwarded.
template <typename... Arguments>
int FromBinding(Next& next, int (*wrapper)(Arguments...),
                std::type_identity_t<Arguments>... arguments) {
  if (fortran_origin.site == nullptr) return next.Call(kPmpiRoute, arguments...);
  fortran_origin.route = kPmpiRoute;
  return wrapper(arguments...);
}

// The same for a tool that comes before us.
template <typename... Arguments>
int FromTool(const void* site, int (*wrapper)(Arguments...),
             std::type_identity_t<Arguments>... arguments) {
  if (fortran_origin.site == nullptr) fortran_origin.site = site;
  fortran_origin.route = kPmpiRoute;
  return wrapper(arguments...);
}

class FortranEntry {
 public:
  constexpr FortranEntry(const char* name, std::string_view c_name)
      : name_(name), function_(c_name) {}

  template <bool kTakesSection, typename... Words>
  [[gnu::always_inline]] Word Call(const void* site, Words... words) {
    if (void* detour = Detour(site, name_)) [[unlikely]]
      return reinterpret_cast<Word (*)(Words...)>(detour)(words...);
    void* target = target_.load(std::memory_order_acquire);
    if (target == nullptr) [[unlikely]]
      target = Resolve(site);
    fortran_origin.site = site;
    fortran_origin.route = kMpiRoute;
    // A callback may make calls within another.
    const bool outer = std::exchange(passes_section, kTakesSection);
    const Word result = reinterpret_cast<Word (*)(Words...)>(target)(words...);
    passes_section = outer;
    if (fortran_origin.site != nullptr) [[unlikely]]
      NoteEscape();
    return result;
  }

 private:
  [[gnu::cold]] void* Resolve(const void* site) noexcept;
  [[gnu::cold]] void NoteEscape() const noexcept;

  const char* const name_;
  const Function function_;
  std::atomic<void*> target_ = nullptr;
};

}  // namespace libprof::mpi
