from pathlib import Path

from spack.package import depends_on, find_libraries, license, provides, requires, variant, version
from spack_repo.builtin.build_systems.cmake import CMakePackage

LANGUAGES = {"c": ("CC", "cc"), "cxx": ("CXX", "cxx"), "fortran": ("FC", "fortran")}


class Halyard(CMakePackage):
    """A GPU-aware MPI-5.0 runtime, with the standard ABI."""

    # The checkout that holds this recipe.
    git = Path(__file__).resolve().parents[6].as_uri()

    license("BSD-3-Clause")

    version("develop", branch="main")

    variant("cuda", default=False, description="Take device memory in every call")
    variant("fortran", default=True, description="Build mpif.h and the modules mpi and mpi_f08")

    provides("mpi@:5.0")
    requires("platform=linux")

    depends_on("c", type="build")
    depends_on("cxx", type="build")
    depends_on("fortran", type="build", when="+fortran")
    depends_on("cmake@3.22:", type="build")
    depends_on("pkgconfig", type="build")
    depends_on("python@3.9:", type="build")
    depends_on("elfutils")
    depends_on("hwloc@2.5:")
    depends_on("pmix@4:")
    depends_on("ucx@1.13:")
    depends_on("ucx+cuda", when="+cuda")
    depends_on("cuda@12.4:", when="+cuda")
    depends_on("nccl", when="+cuda")

    def languages(self):
        return {name: words for name, words in LANGUAGES.items()
                if name != "fortran" or self.spec.satisfies("+fortran")}

    def cmake_args(self):
        # Outside a build, the wrappers must run the real compilers.
        compilers = [self.define(f"HALYARD_WRAPPED_{short}", getattr(self[name], attribute))
                     for name, (short, attribute) in self.languages().items()]
        return [self.define("HALYARD_GPU", "ON" if self.spec.satisfies("+cuda") else "OFF"),
                self.define_from_variant("HALYARD_FORTRAN", "fortran"), *compilers]

    @property
    def libs(self):
        names = ["libmpifort_abi"] * self.spec.satisfies("+fortran") + ["libmpi_abi"]
        return find_libraries(names, root=self.prefix.lib, shared=True)

    def wrappers(self):
        fortran = {"MPIF77": "mpif77", "MPIF90": "mpif90", "MPIFC": "mpifort"}
        names = {"MPICC": "mpicc", "MPICXX": "mpicxx", **(fortran if self.spec.satisfies("+fortran") else {})}
        return {variable: self.prefix.bin.join(name) for variable, name in names.items()}

    def setup_run_environment(self, env):
        for variable, path in self.wrappers().items():
            env.set(variable, path)

    def setup_dependent_build_environment(self, env, dependent_spec):
        self.setup_run_environment(env)
        for short, _ in self.languages().values():
            compiler = getattr(dependent_spec.package.module, f"spack_{short.lower()}", None)
            if compiler is not None:
                env.set(f"HALYARD_{short}", compiler)

    def setup_dependent_package(self, module, dependent_spec):
        for variable, path in self.wrappers().items():
            setattr(self.spec, variable.lower(), path)
