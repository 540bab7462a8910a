// To learn what arrived, we pass statuses where the program ignores them. Open MPI's MPI_Waitall
// and MPI_Testall have separate code for the two cases, which report different errors, and
// differently in each release. The program must get what its own arguments would have given it.
#pragma once

namespace libprof::mpi {

// The statuses that the calling thread is about to pass to one of those two in place of none.
[[gnu::tls_model("initial-exec")]] extern thread_local constinit const void* substituted_statuses;

// Once Open MPI has started, and before the program's threads call it.
void KeepErrorsOfIgnoredStatuses() noexcept;

}  // namespace libprof::mpi
