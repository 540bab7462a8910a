// Open MPI ends requests through a table of functions that its own components may replace, and only
// then calls the error handler. We stand in that table. Where a request has failed, the call is
// made a second time without statuses, and that result counts. It cannot block: Open MPI has kept
// the failed request for the handler, and returns as soon as it sees one.

#include "preload/mpi/ignored_statuses.h"

#include <array>
#include <cstring>

#include "preload/mpi/abi.h"
#include "preload/mpi/symbols.h"

namespace libprof::mpi {

thread_local constinit const void* substituted_statuses = nullptr;

namespace {

// ompi_request_fns_t, as it has been since version 1.3.
struct RequestFunctions {
  void* test;
  void* test_any;
  int (*test_all)(size_t count, std::byte** requests, int* done, void* statuses);
  void* test_some;
  void* wait;
  void* wait_any;
  int (*wait_all)(size_t count, std::byte** requests, void* statuses);
};

// The part of ompi_request_t from its status on. What comes before depends on the build.
struct RequestState {
  enum : int { kInactive = 1, kActive = 2 };

  std::array<std::byte, kOpenMpiAbi.status_bytes> status;
  void* complete;
  int state;
  bool persistent;
};

RequestFunctions own_functions;

// A persistent request is made inactive even if it has failed, and would then be passed over.
[[gnu::cold, gnu::noinline]] void Reactivate(std::byte* request, const void* status) {
  constexpr size_t kMaxOffset = 128;
  for (size_t at = 0; at <= kMaxOffset; at += alignof(RequestState)) {
    auto& found = *reinterpret_cast<RequestState*>(request + at);
    if (std::memcmp(found.status.data(), status, found.status.size()) != 0) continue;
    if (found.persistent && found.state == RequestState::kInactive)
      found.state = RequestState::kActive;
    return;
  }
}

// Whether the call must be made again.
[[gnu::always_inline]] inline bool PrepareRepeat(size_t count, std::byte** requests,
                                                 const void* statuses) {
  bool failed = false;
  for (size_t i = 0; i < count; ++i) {
    const void* status = kOpenMpiAbi.StatusAt(statuses, i);
    if (kOpenMpiAbi.ErrorIn(status) == 0) [[likely]]
      continue;
    failed = true;
    Reactivate(requests[i], status);
  }
  return failed;
}

bool AreOurs(const void* statuses) {
  if (statuses == nullptr || statuses != substituted_statuses) return false;
  substituted_statuses = nullptr;
  return true;
}

int WaitAll(size_t count, std::byte** requests, void* statuses) {
  if (!AreOurs(statuses)) return own_functions.wait_all(count, requests, statuses);
  const int result = own_functions.wait_all(count, requests, statuses);
  if (!PrepareRepeat(count, requests, statuses)) return result;
  return own_functions.wait_all(count, requests, nullptr);
}

int TestAll(size_t count, std::byte** requests, int* done, void* statuses) {
  if (!AreOurs(statuses)) return own_functions.test_all(count, requests, done, statuses);
  const int result = own_functions.test_all(count, requests, done, statuses);
  if (*done == 0 || !PrepareRepeat(count, requests, statuses)) return result;
  return own_functions.test_all(count, requests, done, nullptr);
}

}  // namespace

void KeepErrorsOfIgnoredStatuses() noexcept {
  auto* table = static_cast<RequestFunctions*>(FindVariable("ompi_request_functions"));
  if (table == nullptr) return;
  own_functions = *table;
  table->wait_all = WaitAll;
  table->test_all = TestAll;
}

}  // namespace libprof::mpi
