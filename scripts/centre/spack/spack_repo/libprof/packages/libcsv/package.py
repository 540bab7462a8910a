from spack_repo.builtin.build_systems.autotools import AutotoolsPackage
from spack_repo.builtin.build_systems.sourceforge import SourceforgePackage

from spack.package import *


class Libcsv(AutotoolsPackage, SourceforgePackage):
    """A C library that reads and writes CSV."""

    homepage = "https://github.com/rgamble/libcsv"
    sourceforge_mirror_path = "libcsv/libcsv-3.0.3.tar.gz"

    license("LGPL-2.1-or-later")

    version("3.0.3", sha256="d9c0431cb803ceb9896ce74f683e6e5a0954e96ae1d9e4028d6e0f967bebd7e4")

    depends_on("c", type="build")
