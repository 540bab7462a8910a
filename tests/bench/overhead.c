// Times MPI calls with and without the preloaded tool, in alternate blocks of one process, since
// separate launches differ by more than the whole overhead. Run it on two ranks:
//
//   overhead WORKLOAD ROUNDS [multiple | fortran | threads]
//
// With fortran the tool's blocks go through MPI's Fortran binding. With threads, one rank has two
// that each talk to themselves. Rank 0 prints one line of JSON.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "functions.h"

enum { kCallsInBlock = 4000, kMaxBytes = 128, kNeighbours = 26 };

typedef struct {
#define MEMBER(name, parameters, arguments) __typeof__(MPI_##name)* name;
  FUNCTIONS(MEMBER)
} Api;

static int rank;
static int iterations;  // In a block.
static pthread_barrier_t* both_threads;
static _Thread_local MPI_Comm comm;
static _Thread_local int peer;
static _Thread_local MPI_Request never_done;
static _Thread_local MPI_Request persistent[2];
static _Thread_local unsigned step;  // Equal on both ranks.

static Api Bind(void* scope) {
#define BIND(name, parameters, arguments) dlsym(scope, "MPI_" #name),
  return (Api){FUNCTIONS(BIND)};
}

// The MPI library's own handle, through which no preloaded tool is seen.
static void* MpiLibrary(void) {
  Dl_info info;
  dladdr(dlsym(RTLD_DEFAULT, "PMPI_Send"), &info);
  return dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
}

static void Exchange(const Api* api, int tag, int count, MPI_Datatype type) {
  char data[kMaxBytes];
  if (rank == 0) api->Send(data, count, type, peer, tag, comm);
  api->Recv(data, count, type, peer, tag, comm, MPI_STATUS_IGNORE);
  if (rank == 1) api->Send(data, count, type, peer, tag, comm);
}

static unsigned Scrambled(unsigned number) {
  number *= 0x9e3779b9U;
  return (number ^ number >> 15) * 0x85ebca6bU >> 8;
}

static int NextSize(void) { return 1 + (int)(Scrambled(++step) % kMaxBytes); }

static void PingPong(const Api* api) { Exchange(api, 0, 1, MPI_DOUBLE); }

static void NewTags(const Api* api) {
  const int size = NextSize();
  Exchange(api, (int)(step % 1000000), size, MPI_BYTE);
}

static void RandomTags(const Api* api) {
  const int size = NextSize();
  Exchange(api, (int)(Scrambled(~step) % 32768), size, MPI_BYTE);
}

static void FreedType(const Api* api) {
  MPI_Datatype type;
  api->Type_contiguous(1 + (int)(++step % 8), MPI_DOUBLE, &type);
  api->Type_commit(&type);
  Exchange(api, 0, 1, type);
  api->Type_free(&type);
}

static void Sendrecv(const Api* api) {
  double in = 0;
  double out = 0;
  api->Sendrecv(&out, 1, MPI_DOUBLE, peer, 0, &in, 1, MPI_DOUBLE, peer, 0, comm, MPI_STATUS_IGNORE);
}

static void Persistent(const Api* api) {
  api->Startall(2, persistent);
  api->Waitall(2, persistent, MPI_STATUSES_IGNORE);
}

static void Halo(const Api* api) {
  double data[2 * kNeighbours] = {0};
  MPI_Request requests[2 * kNeighbours];
  for (int i = 0; i < kNeighbours; ++i)
    api->Irecv(&data[i], 1, MPI_DOUBLE, peer, i, comm, &requests[i]);
  for (int i = kNeighbours; i < 2 * kNeighbours; ++i)
    api->Isend(&data[i], 1, MPI_DOUBLE, peer, i - kNeighbours, comm, &requests[i]);
  api->Waitall(2 * kNeighbours, requests, MPI_STATUSES_IGNORE);
}

static void ShortReceives(const Api* api) {
  char in[2 * kMaxBytes];
  char out[kMaxBytes];
  MPI_Request requests[2];
  api->Irecv(in, sizeof in, MPI_BYTE, peer, 0, comm, &requests[0]);
  api->Isend(out, NextSize(), MPI_BYTE, peer, 0, comm, &requests[1]);
  api->Waitall(2, requests, MPI_STATUSES_IGNORE);
}

static void Iallreduce(const Api* api) {
  double in = 1;
  double out = 0;
  MPI_Request request;
  api->Iallreduce(&in, &out, 1, MPI_DOUBLE, MPI_SUM, comm, &request);
  api->Wait(&request, MPI_STATUS_IGNORE);
}

static void Alltoallv(const Api* api) {
  char in[2 * kMaxBytes];
  char out[2 * kMaxBytes];
  const int size = NextSize();
  const int counts[] = {size, size};
  const int places[] = {0, kMaxBytes};
  api->Alltoallv(out, counts, places, MPI_BYTE, in, counts, places, MPI_BYTE, comm);
}

static void Nonblocking(const Api* api) {
  double in = 0;
  double out = 0;
  MPI_Request requests[2];
  api->Irecv(&in, 1, MPI_DOUBLE, peer, 0, comm, &requests[0]);
  api->Isend(&out, 1, MPI_DOUBLE, peer, 0, comm, &requests[1]);
  api->Waitall(2, requests, MPI_STATUSES_IGNORE);
}

static void Allreduce(const Api* api) {
  double in = 1;
  double out = 0;
  api->Allreduce(&in, &out, 1, MPI_DOUBLE, MPI_SUM, comm);
}

static void Iprobe(const Api* api) {
  int found = 0;
  api->Iprobe(peer, 0, comm, &found, MPI_STATUS_IGNORE);
}

static void Test(const Api* api) {
  int done = 0;
  api->Test(&never_done, &done, MPI_STATUS_IGNORE);
}

static void Testany(const Api* api) {
  int index = 0;
  int done = 0;
  api->Testany(1, &never_done, &index, &done, MPI_STATUS_IGNORE);
}

// The same calls as a Fortran program makes them.
static struct {
  void (*send)(), (*recv)(), (*isend)(), (*irecv)(), (*waitall)(), (*allreduce)(), (*iprobe)(),
      (*test)();
  MPI_Fint comm, type, sum, peer, never_done, one, two, zero, error, status[32];
} f = {.one = 1, .two = 2};

static void BindFortran(void) {
  if (!dlopen("libmpichfort.so.12",
              RTLD_NOW | RTLD_GLOBAL | (dlsym(RTLD_DEFAULT, "ompi_mpi_int") ? RTLD_NOLOAD : 0)))
    dlopen("libmpi_mpifh.so.40", RTLD_NOW | RTLD_GLOBAL);
  const char* names[] = {"mpi_send_",    "mpi_recv_",      "mpi_isend_",  "mpi_irecv_",
                         "mpi_waitall_", "mpi_allreduce_", "mpi_iprobe_", "mpi_test_"};
  void (**entries[])() = {&f.send,    &f.recv,      &f.isend,  &f.irecv,
                          &f.waitall, &f.allreduce, &f.iprobe, &f.test};
  for (int i = 0; i < 8; ++i) *entries[i] = dlsym(RTLD_DEFAULT, names[i]);
}

static void FortranPingPong(const Api* api) {
  double value = 0;
  if (rank == 0) f.send(&value, &f.one, &f.type, &f.peer, &f.zero, &f.comm, &f.error);
  f.recv(&value, &f.one, &f.type, &f.peer, &f.zero, &f.comm, f.status, &f.error);
  if (rank == 1) f.send(&value, &f.one, &f.type, &f.peer, &f.zero, &f.comm, &f.error);
}

static void FortranNonblocking(const Api* api) {
  double in = 0;
  double out = 0;
  MPI_Fint requests[2];
  f.irecv(&in, &f.one, &f.type, &f.peer, &f.zero, &f.comm, &requests[0], &f.error);
  f.isend(&out, &f.one, &f.type, &f.peer, &f.zero, &f.comm, &requests[1], &f.error);
  f.waitall(&f.two, requests, f.status, &f.error);
}

static void FortranAllreduce(const Api* api) {
  double in = 1;
  double out = 0;
  f.allreduce(&in, &out, &f.one, &f.type, &f.sum, &f.comm, &f.error);
}

static void FortranIprobe(const Api* api) {
  MPI_Fint found = 0;
  f.iprobe(&f.peer, &f.zero, &f.comm, &found, f.status, &f.error);
}

static void FortranTest(const Api* api) {
  MPI_Fint done = 0;
  f.test(&f.never_done, &done, f.status, &f.error);
}

// The least that any tracer does: two counter reads, the return address and a store.
__attribute__((noinline)) static void Floor(const Api* api) {
  static volatile uint64_t records[1024][3];
  static unsigned next;
  if (api->Send != MPI_Send) return;
  volatile uint64_t* record = records[next++ % 1024];
  record[0] = Counter();
  record[1] = Counter();
  record[2] = (uintptr_t)__builtin_return_address(0);
}

static const struct {
  const char* name;
  void (*iterate)(const Api*);
  int calls;
  void (*in_fortran)(const Api*);
} kWorkloads[] = {{"ping-pong", PingPong, 2, FortranPingPong},
                  {"nonblocking", Nonblocking, 3, FortranNonblocking},
                  {"allreduce", Allreduce, 1, FortranAllreduce},
                  {"iprobe", Iprobe, 1, FortranIprobe},
                  {"test", Test, 1, FortranTest},
                  {"testany", Testany, 1},
                  {"new-tags", NewTags, 2},
                  {"random-tags", RandomTags, 2},
                  {"sendrecv", Sendrecv, 1},
                  {"persistent", Persistent, 2},
                  {"halo", Halo, 2 * kNeighbours + 1},
                  {"short", ShortReceives, 3},
                  {"iallreduce", Iallreduce, 2},
                  {"alltoallv", Alltoallv, 1},
                  {"freed-type", FreedType, 5},
                  {"floor", Floor, 1}};

static double NowNs(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

static double TimeBlock(void (*iterate)(const Api*), const Api* api) {
  both_threads != NULL ? pthread_barrier_wait(both_threads) : PMPI_Barrier(MPI_COMM_WORLD);
  const double begin = NowNs();
  for (int i = 0; i < iterations; ++i) iterate(api);
  return (NowNs() - begin) / iterations;
}

// So that a call path of 8 frames has 8.
__attribute__((noinline)) static double Deep(int frames, void (*iterate)(const Api*),
                                             const Api* api) {
  const volatile double ns = frames == 0 ? TimeBlock(iterate, api) : Deep(frames - 1, iterate, api);
  return ns;
}

static int Ascending(const void* a, const void* b) {
  return (*(const double*)a > *(const double*)b) - (*(const double*)a < *(const double*)b);
}

// A median would hide the blocks in which a buffer is written out. This drops only the outer
// fiftieths, where the machine ran something else.
static double TrimmedMean(double* values, int count) {
  qsort(values, (size_t)count, sizeof *values, Ascending);
  const int trim = count / 50;
  double sum = 0;
  for (int i = trim; i < count - trim; ++i) sum += values[i];
  return sum / (count - 2 * trim);
}

static long PeakKib(void) {
  char line[256];
  long kib = 0;
  FILE* status = fopen("/proc/self/status", "r");
  while (fgets(line, sizeof line, status) != NULL && sscanf(line, "VmHWM: %ld", &kib) != 1) {
  }
  fclose(status);
  return kib;
}

typedef struct {
  int workload;
  int rounds;
  int in_fortran;
  MPI_Comm comm;
  double added_ns;
  double bare_ns;
} Trial;

static void* Measure(void* argument) {
  Trial* trial = argument;
  const __typeof__(kWorkloads[0])* workload = &kWorkloads[trial->workload];
  comm = trial->comm;
  peer = both_threads != NULL ? 0 : 1 - rank;
  int unsent = 0;
  never_done = MPI_REQUEST_NULL;
  if (workload->iterate == Test || workload->iterate == Testany)
    MPI_Irecv(&unsent, 1, MPI_INT, peer, 2000000, comm, &never_done);
  double ends[2] = {0};
  MPI_Recv_init(&ends[0], 1, MPI_DOUBLE, peer, 0, comm, &persistent[0]);
  MPI_Send_init(&ends[1], 1, MPI_DOUBLE, peer, 0, comm, &persistent[1]);
  if (trial->in_fortran) {
    f.comm = MPI_Comm_c2f(comm);
    f.type = MPI_Type_c2f(MPI_DOUBLE);
    f.sum = MPI_Op_c2f(MPI_SUM);
    f.peer = peer;
    f.never_done = MPI_Request_c2f(never_done);
  }
  const Api traced = Bind(RTLD_DEFAULT);
  const Api bare = workload->iterate == Floor ? (Api){0} : Bind(MpiLibrary());
  double* added = calloc((size_t)trial->rounds, sizeof *added);
  double* base = calloc((size_t)trial->rounds, sizeof *base);
  for (int round = 0; round < trial->rounds; ++round) {
    double ns[2];
    for (int turn = 0; turn < 2; ++turn) {
      const int which = (round + turn) % 2;
      ns[which] = Deep(8, which && trial->in_fortran ? workload->in_fortran : workload->iterate,
                       which ? &traced : &bare);
    }
    base[round] = ns[0] / workload->calls;
    added[round] = (ns[1] - ns[0]) / workload->calls;
  }
  if (never_done != MPI_REQUEST_NULL) MPI_Cancel(&never_done);
  MPI_Wait(&never_done, MPI_STATUS_IGNORE);
  MPI_Request_free(&persistent[0]);
  MPI_Request_free(&persistent[1]);
  trial->added_ns = TrimmedMean(added, trial->rounds);
  trial->bare_ns = TrimmedMean(base, trial->rounds);
  return NULL;
}

int main(int argc, char** argv) {
  const int workloads = sizeof kWorkloads / sizeof *kWorkloads;
  int chosen = 0;
  while (argc > 2 && chosen < workloads && strcmp(argv[1], kWorkloads[chosen].name) != 0) ++chosen;
  if (argc < 3 || chosen == workloads) return 2;
  iterations = kCallsInBlock / kWorkloads[chosen].calls;
  const char* mode = argc > 3 ? argv[3] : "";
  Trial trial = {chosen, atoi(argv[2]), strcmp(mode, "fortran") == 0, MPI_COMM_WORLD};
  if (trial.in_fortran) BindFortran();
  int provided = 0;
  MPI_Init_thread(NULL, NULL,
                  *mode != 0 && !trial.in_fortran ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE,
                  &provided);
  PMPI_Comm_rank(MPI_COMM_WORLD, &rank);

  if (strcmp(mode, "threads") == 0) {
    pthread_barrier_t barrier;
    pthread_barrier_init(both_threads = &barrier, NULL, 2);
    Trial other = trial;
    MPI_Comm_dup(MPI_COMM_SELF, &trial.comm);
    MPI_Comm_dup(MPI_COMM_SELF, &other.comm);
    pthread_t thread;
    pthread_create(&thread, NULL, Measure, &other);
    Measure(&trial);
    pthread_join(thread, NULL);
  } else {
    Measure(&trial);
  }
  MPI_Finalize();
  if (rank == 0) {
    printf("{\"added_ns\": %f, \"bare_ns\": %f, \"calls\": %ld, \"peak_kib\": %ld}\n",
           trial.added_ns, trial.bare_ns,
           (long)trial.rounds * iterations * kWorkloads[chosen].calls, PeakKib());
  }
  return 0;
}
