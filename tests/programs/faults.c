// Programs that fail, or that do what a careless profiler would trip over.
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "scenario.h"

enum { kManyCalls = 50000 };  // Several chunks.

static void Reductions(int count) {
  for (int i = 0, sum = 0; i < count; ++i) MPI_Allreduce(&i, &sum, 1, MPI_INT, MPI_MAX, WORLD);
}

// Rank 1 ends as the argument says, while rank 0 waits for it.
static void Die(void) {
  Reductions(kManyCalls);
  int value = 0;
  for (volatile int round = 0; round < 2; ++round) {
    if (rank == 0) MPI_Recv(&value, 1, MPI_INT, 1, 5, WORLD, MPI_STATUS_IGNORE);
    if (rank == 1 && round == 0) MPI_Send(&value, 1, MPI_INT, 0, 5, WORLD);
  }
  for (int i = 0; i < 1000; ++i) MPI_Iprobe(0, 0, WORLD, &value, MPI_STATUS_IGNORE);
  usleep(300000);
  if (strcmp(argument, "abort") == 0) MPI_Abort(WORLD, 3);
  if (strcmp(argument, "exit") == 0) _exit(4);
  raise(strcmp(argument, "kill") == 0 ? SIGKILL : SIGSEGV);
}

static void PrintClass(const char* what, int code) {
  int class = 0;
  MPI_Error_class(code, &class);
  printf("%d: %s: %d\n", rank, what, class);
}

static void Errors(void) {
  int data[4] = {0};
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
  MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
  PrintClass("rank", MPI_Send(data, 1, MPI_INT, 99, 0, WORLD));
  PrintClass("type", MPI_Send(data, 1, MPI_DATATYPE_NULL, 0, 0, WORLD));
  PrintClass("comm", MPI_Send(data, 1, MPI_INT, 0, 0, MPI_COMM_NULL));
  PrintClass("tag", MPI_Irecv(data, 1, MPI_INT, 0, -9, WORLD, &request));
  PrintClass("root", MPI_Bcast(data, 1, MPI_INT, 99, WORLD));
  PrintClass("count", MPI_Waitall(-1, &request, MPI_STATUSES_IGNORE));
  PrintClass("request", MPI_Wait(NULL, MPI_STATUS_IGNORE));
  MPI_Comm none = MPI_COMM_NULL;
  PrintClass("free", MPI_Comm_free(&none));

  // Four messages are too long for their receives. The fifth must still find its own.
  for (int i = 0; rank == 0 && i < 5; ++i) MPI_Send(data, i < 4 ? 4 : 2, MPI_INT, 1, 0, WORLD);
  if (rank != 1) return;
  PrintClass("recv", MPI_Recv(data, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE));
  MPI_Irecv(data, 1, MPI_INT, 0, 0, WORLD, &request);
  PrintClass("wait", MPI_Wait(&request, MPI_STATUS_IGNORE));
  MPI_Irecv(data, 1, MPI_INT, 0, 0, WORLD, &request);
  PrintClass("waitall", MPI_Waitall(1, &request, MPI_STATUSES_IGNORE));
  MPI_Recv_init(data, 1, MPI_INT, 0, 0, WORLD, &request);
  MPI_Probe(0, 0, WORLD, MPI_STATUS_IGNORE);
  MPI_Start(&request);
  PrintClass("persistent", MPI_Waitall(1, &request, MPI_STATUSES_IGNORE));
  printf("freed: %d\n", request == MPI_REQUEST_NULL);
  if (request != MPI_REQUEST_NULL) MPI_Request_free(&request);
  PrintClass("fits", MPI_Recv(data, 4, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE));
}

// A send to nobody leaves errno alone, so any change is the profiler's.
static void Errno(void) {
  for (int i = 0; i < kManyCalls; ++i) {
    errno = EDOM;
    MPI_Send(NULL, 0, MPI_INT, MPI_PROC_NULL, i % 1000, WORLD);
    CHECK(errno == EDOM);
  }
}

static void Children(void) {
  Reductions(10);
  const pid_t child = fork();
  if (child == 0) {
    for (int i = 0; i < 7; ++i) MPI_Send(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, WORLD);
    execlp("echo", "echo", "from a child", (char*)NULL);
  }
  CHECK(waitpid(child, NULL, 0) == child);
  printf("%d\n", WEXITSTATUS(system("exit 7")));
  CHECK(chdir("/") == 0);
  Reductions(kManyCalls);
}

// Puts a file of its own in the place of every high descriptor.
static void Descriptors(void) {
  FILE* own = tmpfile();
  for (int fd = 150; fd < 300; ++fd) CHECK(dup2(fileno(own), fd) == fd);
  Reductions(kManyCalls);
  struct stat status;
  CHECK(fstat(fileno(own), &status) == 0 && status.st_size == 0);
}

// No file may grow for the middle third of the run.
static void FileLimit(void) {
  struct rlimit limit;
  getrlimit(RLIMIT_FSIZE, &limit);
  Reductions(kManyCalls);
  setrlimit(RLIMIT_FSIZE, &(struct rlimit){1000, limit.rlim_max});
  Errno();
  setrlimit(RLIMIT_FSIZE, &limit);
  Reductions(kManyCalls);
}

// Ours are closed twice, and the second time none is free to open them again.
static void NoDescriptors(void) {
  struct rlimit limit;
  getrlimit(RLIMIT_NOFILE, &limit);
  for (int fd = 150; fd < 300; ++fd) close(fd);
  Reductions(kManyCalls);
  for (int fd = 150; fd < 300; ++fd) close(fd);
  setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, limit.rlim_max});
  Errno();
  setrlimit(RLIMIT_NOFILE, &limit);
  Reductions(kManyCalls);
}

static void Endless(void) {
  for (;; usleep(5000)) Reductions(1000);
}

// Calls at known times: at once, after two seconds and after four.
static void Timed(void) {
  MPI_Barrier(WORLD);
  sleep(2);
  Reductions(kManyCalls);
  sleep(2);
  int value = 0;
  for (int i = 0; i < 10; ++i) MPI_Bcast(&value, 1, MPI_INT, 0, WORLD);
}

static void Deleted(void) {
  CHECK(system("rm -r libprof-out") == 0);
  Reductions(kManyCalls);
}

static int OnDelete(MPI_Comm comm, int key, void* value, void* state) {
  (void)comm, (void)key, (void)value, (void)state;
  int in = 0;
  if (rank == 1) usleep(100000);
  return MPI_Sendrecv(&rank, 1, MPI_INT, 1 - rank, 0, &in, 1, MPI_INT, 1 - rank, 0, WORLD,
                      MPI_STATUS_IGNORE);
}

// Messages from inside MPI_Comm_free and MPI_Finalize.
static void Callbacks(void) {
  int key = 0;
  MPI_Comm comm;
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, OnDelete, &key, NULL);
  MPI_Comm_dup(WORLD, &comm);
  MPI_Comm_set_attr(comm, key, NULL);
  MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
  MPI_Comm_free(&comm);
}

static int SendOnGo(MPI_Comm comm, int key, void* value, void* state) {
  (void)comm, (void)key, (void)value, (void)state;
  while (access("go", F_OK) != 0) usleep(10000);
  return MPI_Send(&rank, 1, MPI_INT, 0, 0, WORLD);
}

// Rank 0 waits for what rank 1 sends from within MPI_Finalize, once a file named "go" exists.
static void SlowCallback(void) {
  int key = 0;
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, SendOnGo, &key, NULL);
  if (rank == 1) MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
  if (rank == 0) MPI_Recv(&key, 1, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
}

static void Finalize(void) { MPI_Finalize(); }

static void AtExit(void) {
  atexit(Finalize);
  Reductions(3);
  exit(0);
}

int main(int argc, char** argv) {
  const Scenario scenarios[] = {{"die", Die},
                                {"errors", Errors},
                                {"errno", Errno},
                                {"children", Children},
                                {"descriptors", Descriptors},
                                {"file-limit", FileLimit},
                                {"callbacks", Callbacks},
                                {"slow-callback", SlowCallback},
                                {"at-exit", AtExit},
                                {"no-descriptors", NoDescriptors},
                                {"endless", Endless},
                                {"timed", Timed},
                                {"deleted", Deleted}};
  return RunScenario(argc, argv, MPI_THREAD_SINGLE, scenarios, COUNT(scenarios));
}
