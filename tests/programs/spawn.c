// Two ranks spawn two copies of this program, and then one more. Parent 1 sends each world's last
// rank 4 bytes; over the merged communicator, that rank sends parent 0 eight.
#include "scenario.h"

static void Talk(MPI_Comm inter, int is_child, int children) {
  int data[2] = {0};
  const int is_last = is_child && rank == children - 1;
  if (!is_child && rank == 1) MPI_Send(data, 1, MPI_INT, children - 1, 0, inter);
  if (is_last) MPI_Recv(data, 1, MPI_INT, MPI_ANY_SOURCE, 0, inter, MPI_STATUS_IGNORE);
  MPI_Comm merged;
  MPI_Intercomm_merge(inter, is_child, &merged);
  if (is_last) MPI_Send(data, 2, MPI_INT, 0, 0, merged);
  if (!is_child && rank == 0)
    MPI_Recv(data, 2, MPI_INT, children + 1, 0, merged, MPI_STATUS_IGNORE);
  MPI_Comm_free(&merged);
  MPI_Comm_disconnect(&inter);
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(WORLD, &rank);
  MPI_Comm_size(WORLD, &size);
  MPI_Comm inter;
  MPI_Comm_get_parent(&inter);
  if (inter != MPI_COMM_NULL) {
    Talk(inter, 1, size);
    return MPI_Finalize();
  }
  for (int children = 2; children >= 1; --children) {
    MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, children, MPI_INFO_NULL, 0, WORLD, &inter,
                   MPI_ERRCODES_IGNORE);
    Talk(inter, 0, children);
  }
  return MPI_Finalize();
}
