// Fortran calls. Their entry points here only note the user's call site and go on to the MPI's own
// binding, which converts the arguments as only it can and calls C. There the wrapper takes the
// note. A binding that calls the PMPI_ name has that import hooked.
#pragma once

#include <utility>

#include "collector/shape_cache.h"
#include "preload/mpi/next.h"

namespace libprof::mpi {

// Where a call came from.
struct Origin {
  const void* site;
  Route route;
};

// Of the Fortran call that is on its way to C. Its site is null if there is none.
[[gnu::tls_model("initial-exec")]] extern thread_local constinit Origin fortran_origin;

[[gnu::always_inline]] inline Origin TakeOrigin(const void* return_address) noexcept {
  if (fortran_origin.site == nullptr) [[likely]]
    return {return_address, kMpiRoute};
  return {std::exchange(fortran_origin.site, nullptr), fortran_origin.route};
}

// In place of a binding's call of a PMPI_ name. One that no entry point led to is not ours to see.
template <typename... Arguments>
int FromBinding(Next& next, int (*wrapper)(Arguments...),
                std::type_identity_t<Arguments>... arguments) {
  if (fortran_origin.site == nullptr) return next.Call(kPmpiRoute, arguments...);
  fortran_origin.route = kPmpiRoute;
  return wrapper(arguments...);
}

class FortranEntry {
 public:
  constexpr FortranEntry(const char* name, std::string_view c_name, uint16_t index)
      : name_(name), function_(c_name, index) {}

  template <typename... Words>
  [[gnu::always_inline]] Word Call(const void* site, Words... words) {
    void* target = target_.load(std::memory_order_acquire);
    if (target == nullptr) [[unlikely]]
      target = Resolve(site);
    fortran_origin.site = site;
    fortran_origin.route = kMpiRoute;
    const Word result = reinterpret_cast<Word (*)(Words...)>(target)(words...);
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
