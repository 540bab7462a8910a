import os

from spack_repo.builtin.build_systems.cmake import CMakePackage, generator

from spack.package import *


class Libprof(CMakePackage):
    """A profiler for MPI, CUDA and PyTorch jobs that need not be rebuilt."""

    # libprof has no public address, so the source is the checkout that holds this recipe.
    git = "file://" + os.path.realpath(os.path.join(os.path.dirname(__file__), 7 * "../"))

    license("Apache-2.0")

    version("main", branch="main")

    variant("otf2", default=True, description="Build `prof merge --format otf2`")

    generator("ninja")

    # MPI, CUDA and NCCL are found at run time, so one build serves all of a centre's.
    with default_args(type="build"):
        depends_on("c")
        depends_on("cxx")
        depends_on("cmake@3.21:")
        depends_on("python@3.8:")

    depends_on("cereal@1.3.2:")
    depends_on("cli11@2.1:")
    depends_on("elfutils@0.188:")
    depends_on("fmt@9:")
    depends_on("intel-tbb@2021.8:")
    depends_on("libcsv")
    depends_on("libiberty+pic")
    # The library loads it by name where call stacks are asked for, and finds it by its RPATH.
    depends_on("libunwind@1.6:")
    depends_on("minizip")
    depends_on("nlohmann-json@3.11:")
    depends_on("otf2@3", when="+otf2")
    # The preloaded library uses its headers, and those of later releases bring in Abseil.
    depends_on("protobuf@21")
    depends_on("protozero@1.7:")
    depends_on("robin-map@1.2:")
    depends_on("spdlog@1.10:")
    depends_on("sqlite@3.40:")
    depends_on("utf8proc@2.8:")
    depends_on("xxhash@0.8.1:")
    depends_on("zlib-api")

    requires("platform=linux")
    conflicts("%gcc@:11", msg="libprof needs GCC 12 or later")
    conflicts("%clang@:13", msg="libprof needs Clang 14 or later")

    sanity_check_is_file = ("bin/prof", "lib/libprof.so")

    def cmake_args(self):
        # It may be in lib64, where CMake does not look on Debian and Ubuntu.
        args = [self.define("IBERTY_LIBRARY", self.spec["libiberty"].libs[0])]
        if self.spec.satisfies("~otf2"):
            # Otherwise CMake would take the system's, of which Spack knows nothing.
            args.append(self.define("OTF2_LIBRARY", False))
        return args

    def setup_run_environment(self, env: EnvironmentModifications) -> None:
        env.prepend_path("PYTHONPATH", join_path(self.prefix.lib, "python3", "dist-packages"))
