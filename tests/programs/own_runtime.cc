// A program with its own protobuf and C++ runtime, whose error handler throws through our wrapper.
#include <google/protobuf/timestamp.pb.h>
#include <mpi.h>

#include <iostream>
#include <stdexcept>

namespace {

// NOLINTNEXTLINE(cert-dcl50-cpp): MPI sets the signature.
void Throw(MPI_Comm* /*comm*/, int* /*code*/, ...) { throw std::runtime_error("from the handler"); }

// As a static object, it ends MPI after main has returned.
class Session {
 public:
  Session() { MPI_Init(nullptr, nullptr); }
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session() { MPI_Finalize(); }
};

}  // namespace

int main() {
  static const Session session;
  MPI_Errhandler handler{};
  MPI_Comm_create_errhandler(Throw, &handler);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
  try {
    MPI_Send(nullptr, 0, MPI_INT, 99, 0, MPI_COMM_WORLD);
  } catch (const std::runtime_error& error) {
    std::cout << "caught " << error.what() << '\n';
  }
  google::protobuf::Timestamp message;
  message.set_seconds(42);
  std::cout << message.ShortDebugString() << '\n';
  return MPI_Barrier(MPI_COMM_WORLD);
}
