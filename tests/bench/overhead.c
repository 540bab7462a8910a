// Times MPI calls with and without the preloaded tool, in alternate blocks of one process, since
// separate launches differ by more than the whole overhead. Run it on two ranks:
//
//   overhead WORKLOAD ROUNDS [multiple]
//
// Rank 0 prints one line of JSON.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { kIterations = 2000 };

typedef struct {
  __typeof__(MPI_Send)* send;
  __typeof__(MPI_Recv)* recv;
  __typeof__(MPI_Isend)* isend;
  __typeof__(MPI_Irecv)* irecv;
  __typeof__(MPI_Waitall)* waitall;
  __typeof__(MPI_Allreduce)* allreduce;
  __typeof__(MPI_Iprobe)* iprobe;
} Api;

static int rank;
static int next_tag;

static Api Bind(void* scope) {
  return (Api){dlsym(scope, "MPI_Send"),    dlsym(scope, "MPI_Recv"),
               dlsym(scope, "MPI_Isend"),   dlsym(scope, "MPI_Irecv"),
               dlsym(scope, "MPI_Waitall"), dlsym(scope, "MPI_Allreduce"),
               dlsym(scope, "MPI_Iprobe")};
}

// The MPI library's own handle, through which no preloaded tool is seen.
static void* MpiLibrary(void) {
  Dl_info info;
  dladdr(dlsym(RTLD_DEFAULT, "PMPI_Send"), &info);
  return dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
}

static void Exchange(const Api* api, int tag) {
  double value = 0;
  if (rank == 0) api->send(&value, 1, MPI_DOUBLE, 1, tag, MPI_COMM_WORLD);
  api->recv(&value, 1, MPI_DOUBLE, 1 - rank, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  if (rank == 1) api->send(&value, 1, MPI_DOUBLE, 0, tag, MPI_COMM_WORLD);
}

static void PingPong(const Api* api) { Exchange(api, 0); }
static void NewTags(const Api* api) { Exchange(api, next_tag++ % 1000000); }

static void Nonblocking(const Api* api) {
  double in = 0;
  double out = 0;
  MPI_Request requests[2];
  api->irecv(&in, 1, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD, &requests[0]);
  api->isend(&out, 1, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD, &requests[1]);
  api->waitall(2, requests, MPI_STATUSES_IGNORE);
}

static void Allreduce(const Api* api) {
  double in = 1;
  double out = 0;
  api->allreduce(&in, &out, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

static void Iprobe(const Api* api) {
  int found = 0;
  api->iprobe(1 - rank, 0, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
}

static uint64_t Counter(void) {
#if defined(__x86_64__)
  return __builtin_ia32_rdtsc();
#else
  uint64_t ticks;
  __asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
  return ticks;
#endif
}

// The least that any tracer does: two counter reads, the return address and a store.
__attribute__((noinline)) static void Floor(const Api* api) {
  static volatile uint64_t records[1024][3];
  static unsigned next;
  if (api->send != MPI_Send) return;
  volatile uint64_t* record = records[next++ % 1024];
  record[0] = Counter();
  record[1] = Counter();
  record[2] = (uintptr_t)__builtin_return_address(0);
}

static const struct {
  const char* name;
  void (*iterate)(const Api*);
  int calls;
} kWorkloads[] = {{"ping-pong", PingPong, 2},  {"nonblocking", Nonblocking, 3},
                  {"allreduce", Allreduce, 1}, {"iprobe", Iprobe, 1},
                  {"new-tags", NewTags, 2},    {"floor", Floor, 1}};

static double NowNs(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

static double TimeBlock(void (*iterate)(const Api*), const Api* api) {
  PMPI_Barrier(MPI_COMM_WORLD);
  const double begin = NowNs();
  for (int i = 0; i < kIterations; ++i) iterate(api);
  return (NowNs() - begin) / kIterations;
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

int main(int argc, char** argv) {
  const int workloads = sizeof kWorkloads / sizeof *kWorkloads;
  int chosen = 0;
  while (argc > 2 && chosen < workloads && strcmp(argv[1], kWorkloads[chosen].name) != 0) ++chosen;
  if (argc < 3 || chosen == workloads) return 2;
  const int rounds = atoi(argv[2]);
  int provided = 0;
  MPI_Init_thread(NULL, NULL, argc > 3 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
  PMPI_Comm_rank(MPI_COMM_WORLD, &rank);

  const Api traced = Bind(RTLD_DEFAULT);
  const Api bare = kWorkloads[chosen].iterate == Floor ? (Api){0} : Bind(MpiLibrary());
  double* added = calloc((size_t)rounds, sizeof *added);
  double* base = calloc((size_t)rounds, sizeof *base);
  for (int round = 0; round < rounds; ++round) {
    double ns[2];
    for (int turn = 0; turn < 2; ++turn) {
      const int which = (round + turn) % 2;
      ns[which] = Deep(8, kWorkloads[chosen].iterate, which ? &traced : &bare);
    }
    base[round] = ns[0] / kWorkloads[chosen].calls;
    added[round] = (ns[1] - ns[0]) / kWorkloads[chosen].calls;
  }
  MPI_Finalize();
  if (rank == 0) {
    printf("{\"added_ns\": %f, \"bare_ns\": %f, \"calls\": %ld, \"peak_kib\": %ld}\n",
           TrimmedMean(added, rounds), TrimmedMean(base, rounds),
           (long)rounds * kIterations * kWorkloads[chosen].calls, PeakKib());
  }
  return 0;
}
