"""Runs a test script again inside an emulated machine, which can have RDMA devices and NUMA nodes.

QEMU boots the kernel that scripts/install-guest has unpacked, with no privilege and no network card. The
guest sees the host's programs and this checkout, read-only and at the same paths. Its timings mean nothing.
"""
import lzma
import os
import pathlib
import re
import shlex
import shutil
import stat
import subprocess
import sys
import tempfile

from launching import PREFIX, SKIPPED

SOURCE = pathlib.Path(__file__).resolve().parents[2]
KERNEL = PREFIX / "guest/kernel"
CURRENT_UCX = PREFIX / "guest/ucx/lib"
NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
# Soft-RoCE asks for a CRC32 algorithm as it starts, which its list of dependencies does not show.
MODULES = ["virtio_pci", "9pnet_virtio", "9p", "dummy", "crc32_generic", "rdma_rxe"]
VERDICT = "the guest's tests ended with status "

START = """export PATH=/usr/sbin:/usr/bin
mount -t proc none /proc; mount -t sysfs none /sys; mount -t devtmpfs none /dev
mkdir /dev/shm; ln -s /proc/self/fd /dev/fd
for place in /dev/shm /tmp; do mount -t tmpfs none $place; done
{mounts}
hostname guest; ip link set lo up; ulimit -l unlimited; cd /tmp
{variables} {command} 2>&1 </dev/null | cat
"""


def modules_in_order():
    """Each module's contents, after those of the modules that it needs."""
    files = {path.name.partition(".")[0].replace("-", "_"): path for path in KERNEL.rglob("*.ko*")}
    ordered = []

    def add(name):
        path = files.pop(name.replace("-", "_"), None)  # none if it is built in, or already added
        if path is None:
            return
        code = lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes()
        for needed in re.search(rb"\0depends=([^\0]*)", code)[1].decode().split(","):
            add(needed)
        ordered.append(code)

    for name in MODULES:
        add(name)
    return ordered


def archive(entries):
    """(name, mode, contents) in the kernel's format for an initial file system, which is cpio's "newc"."""
    out = bytearray()
    for number, (name, mode, data) in enumerate([*entries, ("TRAILER!!!", 0, b"")], 1):
        fields = number, mode, 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(name) + 1, 0
        for part in b"070701" + b"".join(b"%08x" % field for field in fields) + name.encode() + b"\0", data:
            out += part + bytes(-len(part) % 4)
    return out


def shared_folders():
    """/usr comes first, because init.c mounts it."""
    folders = [pathlib.Path("/usr"), pathlib.Path("/etc")]
    for folder in SOURCE, PREFIX.resolve(), pathlib.Path(sys.base_prefix).resolve():
        if not any(folder.is_relative_to(other) for other in folders):
            folders.append(folder)
    return folders


def initial_files(folders):
    mounts = [f"mkdir -p {path}; mount -t 9p -o ro,trans=virtio,cache=loose,msize=262144 share{number} {path}"
              for number, path in enumerate(shlex.quote(str(folder)) for folder in folders) if number > 0]
    kept = {"TEST_GUEST": "1", "TEST_PREFIX": PREFIX.resolve(), "PYTHONPATH": SOURCE / "tests/support"}
    script = [os.path.realpath(sys.executable), "-B", os.path.realpath(sys.argv[0]), *sys.argv[1:]]
    start = START.format(mounts="\n".join(mounts),
                         variables=" ".join(f"{name}={shlex.quote(str(kept[name]))}" for name in kept),
                         command=shlex.join(["sh", "-c", f'"$@"; echo "{VERDICT}$?"', "sh", *script]))
    yield "init", stat.S_IFREG | 0o755, (PREFIX / "tests/bin/rdma_init").read_bytes()
    yield "start", stat.S_IFREG | 0o644, start.encode()
    for name in ".", "modules", "usr", "proc", "sys", "dev", "tmp", "run":
        yield name, stat.S_IFDIR | 0o755, b""
    for name in "bin", "sbin", "lib", "lib64":
        yield name, stat.S_IFLNK | 0o777, f"usr/{name}".encode()
    for number, code in enumerate(modules_in_order()):
        yield f"modules/{number:03}", stat.S_IFREG | 0o644, code


def machine(numa_nodes):
    """Two cores and 2 GiB, or that many sockets with two cores and 512 MiB each."""
    if numa_nodes == 1:
        return ["-smp", "2", "-m", "2G"]
    options = ["-smp", f"sockets={numa_nodes},cores=2", "-m", f"{512 * numa_nodes}M"]
    for node in range(numa_nodes):
        options += ["-object", f"memory-backend-ram,id=ram{node},size=512M",
                    "-numa", f"node,memdev=ram{node},cpus={2 * node}-{2 * node + 1}"]
    return options


def enter(numa_nodes=1):
    """Returns only inside the guest. Outside, it exits with the guest's result, or as skipped."""
    if os.environ.get("TEST_GUEST"):
        return
    if not KERNEL.is_dir() or not shutil.which("qemu-system-x86_64"):
        print("skipped: run scripts/install-guest first")
        sys.exit(SKIPPED)
    folders = shared_folders()
    with tempfile.NamedTemporaryFile() as files:
        files.write(archive(initial_files(folders)))
        files.flush()
        words = ["setpriv", "--pdeathsig=KILL",
                 "qemu-system-x86_64", "-accel", "tcg,thread=multi", "-cpu", "Nehalem", *machine(numa_nodes),
                 "-nodefaults", "-display", "none", "-serial", "stdio", "-no-reboot",
                 "-kernel", next(KERNEL.rglob("vmlinuz-*")), "-initrd", files.name,
                 "-append", "console=ttyS0 quiet panic=-1 mitigations=off"]
        for number, folder in enumerate(folders):
            words += ["-virtfs", f"local,mount_tag=share{number},readonly=on,security_model=none,"
                                 f"multidevs=remap,path={str(folder).replace(',', ',,')}"]
        status = 1
        with subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True,
                              errors="replace") as qemu:
            for line in qemu.stdout:
                print(line, end="", flush=True)
                if line.startswith(VERDICT):
                    status = int(line[len(VERDICT):])
    sys.exit(status)
