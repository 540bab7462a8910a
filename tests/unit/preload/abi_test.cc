// Holds what the library assumes of an ABI against the real mpi.h. Built once for each MPI.

#include <gtest/gtest.h>
#include <mpi.h>

#include <cstring>

#include "preload/mpi/library.h"

namespace libprof::mpi {
namespace {

template <typename T>
Handle AsHandle(T handle) {
  Handle word = 0;
  std::memcpy(&word, &handle, sizeof handle);  // NOLINT(bugprone-sizeof-expression)
  return word;
}

TEST(Abi, AgreesWithTheHeader) {
  std::string version;
  const std::optional<Library> library = Library::Detect(version);
  ASSERT_TRUE(library) << version;
  const Abi& abi = library->abi();
  for (const size_t bytes :
       {sizeof(MPI_Comm), sizeof(MPI_Datatype), sizeof(MPI_Request), sizeof(MPI_Group)}) {
    EXPECT_EQ(abi.handle_mask, ~Handle{0} >> (64 - 8 * bytes));
  }
  EXPECT_EQ(abi.status_bytes, sizeof(MPI_Status));
  EXPECT_LE(sizeof(MPI_Status), sizeof(StatusStorage));
  EXPECT_TRUE(abi.IsIgnored(MPI_STATUS_IGNORE));
  EXPECT_TRUE(abi.IsIgnored(MPI_STATUSES_IGNORE));
  EXPECT_TRUE(abi.IsInPlace(MPI_IN_PLACE));
  EXPECT_EQ(abi.any_source, MPI_ANY_SOURCE);
  EXPECT_EQ(abi.any_tag, MPI_ANY_TAG);
  EXPECT_EQ(abi.proc_null, MPI_PROC_NULL);
  EXPECT_EQ(abi.root, MPI_ROOT);
  EXPECT_EQ(abi.undefined, MPI_UNDEFINED);
  EXPECT_EQ(abi.thread_multiple, MPI_THREAD_MULTIPLE);
  EXPECT_EQ(abi.err_truncate, MPI_ERR_TRUNCATE);
  EXPECT_EQ(abi.err_in_status, MPI_ERR_IN_STATUS);
  EXPECT_EQ(abi.cartesian, MPI_CART);
  EXPECT_EQ(abi.graph, MPI_GRAPH);
  EXPECT_EQ(abi.comm_world, AsHandle(MPI_COMM_WORLD));
  EXPECT_EQ(abi.comm_self, AsHandle(MPI_COMM_SELF));
  EXPECT_EQ(abi.comm_null, AsHandle(MPI_COMM_NULL));

  MPI_Init(nullptr, nullptr);
  constexpr MPI_Count kOver32Bits = 5'000'000'000;
  std::array<MPI_Status, 2> room{};  // The compiler cannot tell which layout is read.
  MPI_Status& status = room[0];
  status.MPI_SOURCE = 3;
  status.MPI_TAG = 4;
  status.MPI_ERROR = 5;
  EXPECT_EQ(abi.ErrorIn(&status), 5);
  MPI_Status_set_elements_x(&status, MPI_BYTE, kOver32Bits);
  for (const int cancelled : {0, 1}) {
    MPI_Status_set_cancelled(&status, cancelled);
    const Status read = abi.ReadStatus(&status);
    EXPECT_EQ(read.source, 3);
    EXPECT_EQ(read.tag, 4);
    EXPECT_EQ(read.bytes, kOver32Bits);
    EXPECT_EQ(read.cancelled, cancelled);
  }
  EXPECT_EQ(library->TypeSize(AsHandle(MPI_DOUBLE)), 8U);
  MPI_Finalize();
}

}  // namespace
}  // namespace libprof::mpi
