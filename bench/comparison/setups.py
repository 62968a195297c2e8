"""The set-ups that are compared, and how each MPI is run at its best in each."""
from dataclasses import dataclass
from pathlib import Path
from typing import Optional

from .results import APP, HALYARD


@dataclass(frozen=True)
class Setup:
    name: str
    title: str
    ranks: int
    cases: tuple[str, ...]
    largest: int  # bytes; it keeps a full run to minutes
    over_tcp: bool = False

    @property
    def crowded(self) -> bool:
        return self.ranks > 2


CROWDED_CASES = ("p2p/latency", "p2p/rate", "coll", "transpose", "halo", "comm", "allocated/fence")
SETUPS = (
    Setup("pair", "2 ranks on 2 cores", 2, ("*",), 1 << 30),
    Setup("8", "8 ranks on 2 cores", 8, (APP, *CROWDED_CASES), 48 << 10),
    Setup("32", "32 ranks on 2 cores", 32, CROWDED_CASES[2:], 1000),
    Setup(
        "ucx",
        "2 ranks over UCX on TCP",
        2,
        (
            APP,
            "p2p",
            "queue/*_100",
            "type",
            "*barrier*",
            "*bcast*",
            "*allreduce*",
            "*alltoall",
            "transpose",
            "halo",
            "dynamic",
            "comm",
        ),
        4 << 20,
        over_tcp=True,
    ),
)


@dataclass(frozen=True)
class Package:
    """An installed MPI."""

    folder: str
    conda: tuple[str, ...]
    library: str = "mpi"
    headers_from: Optional[str] = None  # it ships none, and shares that package's ABI


PACKAGES = {
    package.folder: package
    for package in (
        Package(HALYARD, (), "mpi_abi"),
        Package("ompi", ("openmpi=5", "ucx")),
        Package("mpich", ("mpich=5",)),
        Package("impi", ("impi_rt",), headers_from="mpich"),
    )
}

# The name of each way to run an MPI, and its package.
CONTENDERS = {
    HALYARD: HALYARD,
    "ompi-sm": "ompi",
    "ompi-ucx": "ompi",
    "mpich-ucx": "mpich",
    "mpich-ofi": "mpich",
    "intel": "impi",
    "intel-avx2": "impi",
}


@dataclass(frozen=True)
class Launch:
    command: tuple[str, ...]  # the program and its arguments follow
    environment: dict[str, str]


def takes_part(name: str, setup: Setup, device: bool) -> bool:
    if device and CONTENDERS[name] not in (HALYARD, "ompi"):
        return False  # these builds have no CUDA support
    if name == "intel-avx2" and " avx2" not in Path("/proc/cpuinfo").read_text():
        return False
    if setup.over_tcp:
        return name in (HALYARD, "ompi-ucx", "mpich-ucx")
    # Crowded jobs are slow to start, and these two add only other ways to copy long messages.
    return not setup.crowded or name not in ("mpich-ofi", "intel-avx2")


def loopback(setup: Setup, device: bool) -> dict[str, str]:
    transports = ("tcp,self" if setup.over_tcp else "sm,self") + (",cuda" if device else "")
    environment = {"UCX_TLS": transports, "UCX_NET_DEVICES": "lo", "FI_PROVIDER": "tcp", "FI_TCP_IFACE": "lo"}
    if setup.over_tcp:  # Halyard sets it by itself, and it helps the others as much
        environment["UCX_TCP_TX_SEG_SIZE"] = "64K"
    return environment


def open_mpi(name: str, setup: Setup, device: bool) -> tuple[list[str], dict[str, str]]:
    shared = "smcuda" if device else "sm"
    parameters = {
        "pml": "ob1",
        "btl": f"self,{shared}",
        "osc": "^ucx",
        "opal_cuda_support": str(int(device)),
        "mpi_yield_when_idle": str(int(setup.crowded)),
    }
    if name == "ompi-ucx":
        # Without the last two, Open MPI keeps UCX for InfiniBand.
        parameters.update(
            pml="ucx",
            btl="self",
            osc="ucx" if setup.over_tcp else "sm,ucx",
            opal_common_ucx_tls="any",
            opal_common_ucx_devices="any",
        )
    binding = ["--oversubscribe", "--bind-to", "none"] if setup.crowded else ["--bind-to", "core"]
    return ["--allow-run-as-root", *binding], {f"OMPI_MCA_{key}": value for key, value in parameters.items()}


def mpich(name: str, setup: Setup) -> dict[str, str]:
    environment = {"MPIR_CVAR_CH4_NETMOD": name.split("-")[1], "MPIR_CVAR_NOLOCAL": str(int(setup.over_tcp))}
    if setup.crowded:
        # The only way to make this build give up a core; it shortens a barrier a thousandfold.
        environment.update(
            MPIR_CVAR_CH4_PROGRESS_THROTTLE="1", MPIR_CVAR_CH4_PROGRESS_THROTTLE_NO_PROGRESS_COUNT="0"
        )
    return environment


def launch(name: str, setup: Setup, prefixes: dict[str, Path], cpus: list[int], device: bool) -> Launch:
    package = CONTENDERS[name]
    prefix = prefixes[package]
    cpu_list = ",".join(map(str, cpus))
    hydra = ["-launcher", "fork", "-iface", "lo"]
    options: list[str] = []
    environment: dict[str, str] = {}
    if package == "ompi":
        options, environment = open_mpi(name, setup, device)
    elif package == "mpich":
        options, environment = hydra + ([] if setup.crowded else ["-bind-to", f"user:{cpu_list}"]), mpich(
            name, setup
        )
    elif package == "impi":
        # It pins its ranks, and yields when they are crowded, by itself.
        options = hydra
        environment = {
            "I_MPI_ROOT": str(prefix),
            "I_MPI_FABRICS": "shm",
            "I_MPI_PIN_PROCESSOR_LIST": cpu_list,
            "FI_PROVIDER_PATH": str(prefix / "lib"),
            "LD_LIBRARY_PATH": str(prefix / "lib"),
        }
        if name == "intel-avx2":  # on other makers' CPUs it falls back to generic copy loops
            environment["I_MPI_SHM"] = "clx_avx2"
    elif setup.over_tcp:
        environment = {"HALYARD_TRANSPORT": "ucx"}
        if "ompi" in prefixes:  # so that all use one UCX
            environment["LD_LIBRARY_PATH"] = str(prefixes["ompi"] / "lib")
    command = (str(prefix / "bin" / "mpiexec"), *options, "-n", str(setup.ranks))
    return Launch(command, {**loopback(setup, device), **environment})
