// Threads that load and unload a library, throw, fork and are cancelled, while they are sampled.
#include <dlfcn.h>
#include <mpi.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdio>
#include <stdexcept>
#include <thread>
#include <vector>

namespace {

std::atomic<long> total = 0;

void Throw(int depth) {
  if (depth == 0) throw std::runtime_error("thrown");
  Throw(depth - 1);
}

void Work() {
  for (int round = 0; round < 500; ++round) {
    void* library = dlopen("libresolv.so.2", RTLD_NOW);
    try {
      Throw(round % 20);
    } catch (const std::runtime_error&) {
      total += library != nullptr ? 1 : 0;
    }
    if (library != nullptr) dlclose(library);
  }
}

void CancelInRead() {
  std::array<int, 2> ends{};
  if (pipe(ends.data()) != 0) return;
  const auto wait = [](void* end) -> void* {
    char byte = 0;
    total += read(*static_cast<int*>(end), &byte, 1);
    return nullptr;
  };
  pthread_t reader{};
  pthread_create(&reader, nullptr, wait, ends.data());
  usleep(50000);
  pthread_cancel(reader);
  void* result = nullptr;
  pthread_join(reader, &result);
  total += result == PTHREAD_CANCELED ? 1 : 0;
}

}  // namespace

int main() {
  MPI_Init(nullptr, nullptr);
  std::vector<std::thread> threads(4);
  for (std::thread& thread : threads) thread = std::thread(Work);
  for (std::thread& thread : threads) thread.join();
  // The child finds the loader free.
  for (int round = 0; round < 100; ++round) {
    const pid_t child = fork();
    if (child == 0) _exit(dlopen("libresolv.so.2", RTLD_NOW) != nullptr ? 0 : 1);
    int status = 1;
    total += waitpid(child, &status, 0) == child && status == 0 ? 1 : 0;
  }
  CancelInRead();
  std::printf("%ld\n", total.load());
  return MPI_Finalize();
}
