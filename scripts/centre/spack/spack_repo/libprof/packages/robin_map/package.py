from spack_repo.builtin.build_systems.cmake import CMakePackage

from spack.package import *


class RobinMap(CMakePackage):
    """A header-only hash map and hash set that use robin hood hashing."""

    homepage = "https://github.com/Tessil/robin-map"
    url = "https://github.com/Tessil/robin-map/archive/refs/tags/v1.4.0.tar.gz"

    license("MIT")

    version("1.4.0", sha256="7930dbf9634acfc02686d87f615c0f4f33135948130b8922331c16d90a03250c")

    depends_on("cxx", type="build")
    depends_on("cmake@3.5:", type="build")
