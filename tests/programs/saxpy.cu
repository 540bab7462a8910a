// A real CUDA program, with the runtime linked statically. It falls back to the host where there is
// no GPU.
#include <mpi.h>
#include <nccl.h>

#include <cstdio>
#include <nvtx3/nvtx3.hpp>

__global__ void Saxpy(float a, float* y) { y[threadIdx.x] += a * static_cast<float>(threadIdx.x); }

int main(int argc, char** argv) {
  const nvtx3::scoped_range whole("whole");
  constexpr int kCount = 64;
  float y[kCount] = {};
  float* device = nullptr;
  const cudaError_t error = cudaMalloc(&device, sizeof y);
  MPI_Init(&argc, &argv);
  for (int step = 0; step < 4; ++step) {
    const nvtx3::scoped_range range("step");
    if (error == cudaSuccess) {
      cudaMemcpy(device, y, sizeof y, cudaMemcpyHostToDevice);
      Saxpy<<<1, kCount>>>(2, device);
      cudaMemcpy(y, device, sizeof y, cudaMemcpyDeviceToHost);
    } else {
      for (int i = 0; i < kCount; ++i) y[i] += 2 * static_cast<float>(i);
    }
    MPI_Allreduce(MPI_IN_PLACE, y, kCount, MPI_FLOAT, MPI_MAX, MPI_COMM_WORLD);
  }
  std::printf("cudaMalloc gave %d; y ends in %g\n", error, y[kCount - 1]);

  // With no communicator these fail, after NCCL has opened their ranges.
  const int results[] = {ncclAllReduce(y, y, 8, ncclFloat, ncclSum, nullptr, nullptr),
                         ncclBroadcast(y, y, 5, ncclDouble, 3, nullptr, nullptr),
                         ncclSend(y, 100, ncclHalf, 6, nullptr, nullptr)};
  std::printf("NCCL gave %d %d %d\n", results[0], results[1], results[2]);
  return MPI_Finalize();
}
