# shellcheck shell=bash
# What the scripts share. Sourcing it moves to the top of the checkout.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

LIBRARY_PACKAGES=(libprotobuf-dev libprotozero-dev libspdlog-dev libfmt-dev libcli11-dev
  nlohmann-json3-dev libxxhash-dev robin-map-dev libdw-dev libunwind-dev libminizip-dev
  libcereal-dev libsqlite3-dev libopen-trace-format2-dev libiberty-dev libtbb-dev libelf-dev
  libcsv-dev libutf8proc-dev)
BUILD_PACKAGES=(g++ cmake ninja-build python3 protobuf-compiler "${LIBRARY_PACKAGES[@]}")
MPI_PACKAGES=(openmpi-bin libopenmpi-dev mpich libmpich-dev)
TEST_PACKAGES=("${BUILD_PACKAGES[@]}" "${MPI_PACKAGES[@]}" ccache time libgtest-dev libgmock-dev
  librapidcheck-dev lammps lammps-examples chromium fonts-dejavu-core iproute2 pkgconf gfortran
  python3-mpi4py bindfs otf2-tools sqlite3 git dpkg-dev file groff-base zsh valgrind btrfs-progs
  quota clang libomp-dev vite lmod)
export BUILD_PACKAGES MPI_PACKAGES TEST_PACKAGES

say() {
  printf '\n== %s\n' "$*" >&2
}

# Installs those of the named Debian packages that are missing. Where it cannot, it names them and
# goes on: they may have been installed another way.
need_packages() {
  local package missing=() sudo=()
  if ! command -v dpkg-query >/dev/null; then
    say "Not a Debian system. This needs the equivalents of: $*"
    return
  fi
  for package; do
    if [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) != installed ]]; then
      missing+=("$package")
    fi
  done
  ((${#missing[@]})) || return 0
  if ((EUID != 0)); then
    sudo=(sudo)
    if ! command -v sudo >/dev/null || ! { sudo -n true 2>/dev/null || { [[ -t 0 ]] && sudo -v; }; }; then
      say "Without root these packages cannot be installed; trying without them: ${missing[*]}"
      return
    fi
  fi
  say "Installing ${missing[*]}"
  "${sudo[@]}" apt-get update -qq || say "Some package lists could not be updated"
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# Installs Python packages into .venv. The arguments are pip's.
need_python_packages() {
  if [[ ! -x .venv/bin/pip ]]; then
    need_packages python3-venv
    python3 -m venv .venv || return
  fi
  .venv/bin/pip install --quiet --no-compile --disable-pip-version-check "$@"
}

# All that the tests need. .venv/cuda becomes a link to a CUDA 13 toolkit: the machine's if it has
# CUPTI and NCCL, and otherwise one from NVIDIA's wheels.
need_test_packages() {
  need_packages "${TEST_PACKAGES[@]}"
  need_python_packages -r tests/requirements.txt
  [[ ! -x .venv/cuda/bin/nvcc ]] || return 0
  local toolkit=${CUDA_HOME:-/usr/local/cuda}
  if ! [[ -x $toolkit/bin/nvcc && -e $toolkit/include/nccl.h && -e $toolkit/lib64/libcupti.so.13 ]]; then
    say "Installing a CUDA toolkit into .venv"
    need_python_packages 'cuda-toolkit[cccl,crt,cudart,cupti,nvcc,nvtx,nvvm]==13.0.*' \
      'nvidia-nccl-cu13~=2.28.9'
    toolkit=$(echo "$PWD"/.venv/lib/python3*/site-packages/nvidia/cu13)
    ln -sf "$toolkit"/../nccl/include/nccl.h "$toolkit/include"
    ln -sf "$toolkit"/../nccl/lib/libnccl.so.2 "$toolkit/lib"
    ln -sfn lib "$toolkit/lib64"
  fi
  ln -sfn "$toolkit" .venv/cuda
}

# Runs the end-to-end tests that the arguments choose: side by side, and then, with the machine to
# themselves, those that are held against true times. Either part may be empty, but not both.
run_end_to_end() {
  local together=0 alone=0 none=5
  .venv/bin/pytest --part=together --numprocesses="$(nproc)" --dist=loadfile "$@" || together=$?
  .venv/bin/pytest --part=alone "$@" || alone=$?
  ((together == 0 && (alone == 0 || alone == none) || together == none && alone == 0))
}

# build PRESET [TARGET...]
build() {
  local preset=$1
  shift
  say "Building ($preset)"
  cmake --preset "$preset" --log-level=WARNING >/dev/null
  cmake --build --preset "$preset" ${1:+--target} "$@"
}
