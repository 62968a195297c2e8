"""A small real cluster: hosts are network namespaces with their own names, sshd and slurmd.

It lives in private network, mount and PID namespaces, so it reaches nothing else and ends with the test.
"""
import os
import pathlib
import shutil
import subprocess
import sys

from launching import SKIPPED, eventually

HOSTS = ["h1", "h2", "h3"]
ROOT = pathlib.Path("/run/cluster")
UNSHARE = ["unshare", "--net", "--mount", "--uts", "--ipc", "--pid", "--fork", "--kill-child", "--mount-proc"]

SSHD_CONFIG = f"""HostKey {ROOT}/key
AuthorizedKeysFile {ROOT}/key.pub
KexAlgorithms curve25519-sha256
PermitRootLogin yes
PidFile none
StrictModes no
UsePAM no
"""

SLURM_CONFIG = f"""ClusterName=test
SlurmctldHost=login
SlurmUser=root
StateSaveLocation={ROOT}/state
SlurmdSpoolDir={ROOT}/spool-%n
SlurmctldPidFile={ROOT}/slurmctld.pid
SlurmdPidFile={ROOT}/slurmd-%n.pid
TmpFS={ROOT}/spool-%n
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
ReturnToService=2
GresTypes=gpu
NodeName=h[1-2] CPUs=4 Gres=gpu:4
PartitionName=all Nodes=ALL Default=YES
"""


def installed(*programs):
    return all(shutil.which(program) for program in programs)


def shell(command):
    subprocess.run(command, shell=True, check=True)


def isolate():
    """Runs this script again in namespaces of its own, or exits as skipped."""
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    if os.environ.get("TEST_ISOLATED"):
        return
    trial = UNSHARE + ["ip", "link", "add", "name", "one", "type", "veth", "peer", "name", "other"]
    if os.geteuid() != 0 or not installed("unshare", "ip") or subprocess.run(trial).returncode != 0:
        print("skipped: making network namespaces needs root, unshare and ip")
        sys.exit(SKIPPED)
    os.environ["TEST_ISOLATED"] = "1"
    # The shell is the first process of the namespace, and reaps what the test orphans.
    os.execvp("unshare", UNSHARE + ["sh", "-c", '"$@"; exit', "sh", sys.executable, "-B", *sys.argv])


def on(host):
    """The words that run a command on that host."""
    return ["ip", "netns", "exec", host, "nsenter", f"--uts={ROOT}/{host}.uts"]


def replace_file(path, text):
    copy = ROOT / os.path.basename(path)
    copy.write_text(text)
    shell(f"mount --bind {copy} {path}")


def start_daemon(*words):
    with open(ROOT / "log", "a") as log:
        subprocess.run(["setsid", "--fork", *words], stdin=subprocess.DEVNULL, stdout=log, stderr=log,
                       check=True)


def await_success(*words):
    if not eventually(lambda: subprocess.run(words, capture_output=True).returncode == 0):
        raise RuntimeError(f"{words} keeps failing:\n{(ROOT / 'log').read_text()}")


def start_hosts():
    shell(f"""set -e
        mount -t tmpfs -o mode=755 none /run; mount -t tmpfs none /dev/shm; mkdir {ROOT}
        hostname login; ip link set lo up
        ip link add name switch type bridge; ip address add 10.9.0.100/24 dev switch
        ip link set switch up""")
    names = "127.0.0.1 localhost\n10.9.0.100 login\n"
    for number, host in enumerate(HOSTS, 1):
        names += f"10.9.0.{number} {host}\n"
        shell(f"""set -e
            ip netns add {host}; ip link add name to-{host} type veth peer name eth0 netns {host}
            ip link set to-{host} master switch up; ip -n {host} address add 10.9.0.{number}/24 dev eth0
            ip -n {host} link set eth0 up; ip -n {host} link set lo up
            touch {ROOT}/{host}.uts; unshare --uts={ROOT}/{host}.uts hostname {host}""")
    replace_file("/etc/hosts", names)
    for name in [name for name in os.environ if name.startswith(("UCX_", "HALYARD_"))]:
        del os.environ[name]


def start_ssh():
    """Root gets a home here, so that no key or start-up file of the real one is read."""
    users = pathlib.Path("/etc/passwd").read_text().splitlines(keepends=True)
    others = [line for line in users if not line.startswith("root:")]
    replace_file("/etc/passwd", f"root:*:0:0:root:{ROOT}:/bin/sh\n" + "".join(others))
    os.environ.pop("SSH_AUTH_SOCK", None)
    shell(f"mkdir -m 755 /run/sshd {ROOT}/.ssh && ssh-keygen -q -t ed25519 -N '' -f {ROOT}/key")
    (ROOT / ".ssh/config").write_text(f"IdentityFile {ROOT}/key\n")
    (ROOT / ".ssh/known_hosts").write_text("* " + (ROOT / "key.pub").read_text())
    (ROOT / "sshd_config").write_text(SSHD_CONFIG)
    for host in HOSTS:
        start_daemon(*on(host), shutil.which("sshd"), "-D", "-e", "-f", ROOT / "sshd_config")
    for host in HOSTS:
        await_success("ssh", "-o", "BatchMode=yes", host, "true")


def start_slurm():
    """Slurm gets no control group, so it changes nothing outside these namespaces."""
    os.environ["SLURM_CONF"] = str(ROOT / "slurm.conf")
    (ROOT / "slurm.conf").write_text(SLURM_CONFIG)
    shell(f"for i in 0 1 2 3; do mknod {ROOT}/gpu$i c 1 3; done")  # stand-ins, which Slurm only counts
    (ROOT / "gres.conf").write_text(f"Name=gpu File={ROOT}/gpu[0-3]\n")
    (ROOT / "cgroup.conf").write_text(f"CgroupPlugin=cgroup/v1\nCgroupMountpoint={ROOT}/no-cgroups\n")
    shell(f"mkdir -m 755 /run/munge && mungekey --create --keyfile={ROOT}/munge.key")
    start_daemon("munged", "--foreground", f"--key-file={ROOT}/munge.key", f"--seed-file={ROOT}/munge.seed")
    await_success("munge", "--no-input")
    start_daemon("slurmctld", "-D")
    await_success("scontrol", "ping")
    for host in HOSTS[:2]:
        start_daemon(*on(host), "slurmd", "-D", "-N", host)
    await_success("sh", "-c", "test \"$(sinfo --noheader --states=idle --format=%D)\" = 2")
