"""Installs the peers and builds the programs."""
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Union

from .results import HALYARD, Failure
from .setups import PACKAGES

BENCH = Path(__file__).resolve().parent.parent
ROOT = BENCH.parent


def step(title: str, *command: Union[str, Path]) -> None:
    print(f"{Path(sys.argv[0]).name}: {title}", file=sys.stderr)
    done = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
    )
    if done.returncode != 0:
        raise Failure(f"{title} failed:\n{done.stdout[-4000:]}")


def build_halyard() -> Path:
    """The build tree is laid out as a prefix."""
    step("configuring Halyard", "cmake", "-S", ROOT, "-B", ROOT / "build", "-DCMAKE_BUILD_TYPE=Release")
    step("building Halyard", "cmake", "--build", ROOT / "build", "--parallel", str(os.cpu_count()))
    return ROOT / "build"


def install_peer(folder: str, peers: Path) -> Path:
    prefix = peers / folder
    if not (prefix / "bin" / "mpiexec").exists():
        if shutil.which("micromamba") is None:
            raise Failure(f"{prefix} holds no MPI, and micromamba, which would install it, is not on PATH")
        step(
            f"installing {' '.join(PACKAGES[folder].conda)} in {prefix}",
            "micromamba",
            "create",
            "--yes",
            "--prefix",
            prefix,
            "--override-channels",
            "--channel",
            "conda-forge",
            *PACKAGES[folder].conda,
        )
    return prefix


def find_prefixes(folders: set[str], halyard: Union[Path, None], peers: Path) -> dict[str, Path]:
    needed = folders | {PACKAGES[folder].headers_from or folder for folder in folders}
    prefixes = {folder: install_peer(folder, peers.resolve()) for folder in sorted(needed - {HALYARD})}
    if HALYARD in folders:
        prefixes[HALYARD] = halyard.resolve() if halyard else build_halyard()
        if not (prefixes[HALYARD] / "bin" / "mpiexec").exists():
            raise Failure(f"--halyard {halyard} is not a prefix or build tree: it has no bin/mpiexec")
    return prefixes


def compile_c(program: Path, sources: list[Path], flags: list[str]) -> Path:
    """Rebuilds the program when its command or a source has changed."""
    command = [
        os.environ.get("CC", "cc"),
        "-O2",
        "-D_GNU_SOURCE",
        "-o",
        str(program),
        *(str(source) for source in sources if source.suffix == ".c"),
        *flags,
    ]
    stamp, wanted = program.with_suffix(".stamp"), repr(
        (command, [source.stat().st_mtime for source in sources])
    )
    if not (program.exists() and stamp.exists() and stamp.read_text() == wanted):
        program.parent.mkdir(parents=True, exist_ok=True)
        step(f"building {program.name}", *command)
        stamp.write_text(wanted)
    return program


def build_bench(folder: str, prefixes: dict[str, Path], work: Path) -> Path:
    """All get the same compiler and flags. Calls are bound lazily, so a missing one fails only its case."""
    folder = PACKAGES[folder].headers_from or folder
    prefix = prefixes[folder]
    flags = [
        f"-I{prefix}/include",
        f"-L{prefix}/lib",
        f"-l{PACKAGES[folder].library}",
        "-ldl",
        "-pthread",
        "-Xlinker",
        "-rpath",
        "-Xlinker",
        f"{prefix}/lib",
        "-Wl,--enable-new-dtags,--allow-shlib-undefined,-z,lazy",
    ]
    return compile_c(work / f"bench-{folder}", sorted((BENCH / "program").rglob("*.[ch]")), flags)


def build_floor(work: Path) -> Path:
    sources = [*BENCH.glob("floor/*.[ch]"), *BENCH.glob("program/app/work.[ch]")]
    return compile_c(work / "floor", sorted(sources), ["-O3", "-lucp"])
