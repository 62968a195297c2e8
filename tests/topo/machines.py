"""Describes machines as hwloc XML: 2 packages of 8 cores with 2 threads each, and 8 GPUs, 4 to a package.

Core c has CPUs c and c + 16. Each pair of GPUs shares a PCIe switch with one RDMA card.
Run it with a name to print that machine.
"""
import itertools
import sys

CORES, GPUS = 16, 8
SWITCH = "switch"

# For each machine, the pairs of GPUs with an NVLink between them.
LINKS = {
    "switched": [(gpu, SWITCH) for gpu in range(GPUS)],
    # Chains, so that a domain must be found through GPUs in between; and a link from each GPU to its package.
    "islands": [(3, 2), (2, 1), (1, 0), (4, 6), (6, 5), (5, 7)]
    + [(g, f"package{g // 4}") for g in range(GPUS)],
    "interleaved": [(gpu, gpu + 2) for gpu in range(GPUS - 2)],
    "pcie": [],
    "fabric": [],
}


def uuid(gpu):
    return f"GPU-{gpu}{gpu}abcdef-0000-0000-0000-000000000000"


def bus(gpu):
    return 0x10 * (gpu // 2 + 1) + 3 + gpu % 2


class Writer:
    def __init__(self, name):
        self.name, self.numbers, self.index = name, itertools.count(1), {}

    def object(self, kind, attributes, children="", key=None):
        number = next(self.numbers)
        self.index[key] = f"{kind}:{number}"
        return f'<object type="{kind}" gp_index="{number}" {attributes}>{children}</object>\n'

    def cpu_object(self, kind, index, cpus, nodes, children="", extra="", key=None):
        cpuset = f"0x{sum(1 << cpu for cpu in cpus):08x}"
        sets = (
            f'cpuset="{cpuset}" complete_cpuset="{cpuset}" nodeset="{nodes:#x}" complete_nodeset="{nodes:#x}"'
        )
        return self.object(kind, f'os_index="{index}" {sets} {extra}', children, key)

    def bridge(self, address, first, last, children):
        upstream = (
            f'bridge_type="1-1" pci_busid="0000:{address}.0" pci_type="0604 [0000:0000] [0000:0000] 00"'
        )
        kind = upstream if address else 'bridge_type="0-1"'
        return self.object("Bridge", f'{kind} depth="0" bridge_pci="0000:[{first:02x}-{last:02x}]"', children)

    def device(self, number, pci_class, child, key=None):
        kind = f'pci_type="{pci_class} [0000:0000] [0000:0000] 00"'
        return self.object("PCIDev", f'pci_busid="0000:{number:02x}:00.0" {kind}', child, key)

    def pcie_switch(self, pair):
        base = 0x10 * (pair + 1)
        devices = []
        for gpu in (2 * pair, 2 * pair + 1):
            about = infos(GPUModel="Example GPU", NVIDIAUUID=uuid(gpu))
            devices.append(("0302", self.object("OSDev", f'name="nvml{gpu}" osdev_type="1"', about, gpu)))
        state = infos(Port1State="1" if pair == 3 else "4")  # the last card's port is down
        devices.append(("0207", self.object("OSDev", f'name="mlx5_{pair}" osdev_type="3"', state)))
        ports = ""
        for i, (pci_class, child) in enumerate(devices):
            own = base + 3 + i
            ports += self.bridge(f"{base + 2:02x}:{i:02x}", own, own, self.device(own, pci_class, child))
        upstream = self.bridge(f"{base + 1:02x}:00", base + 2, base + 5, ports)
        return self.bridge(None, base, base + 5, self.bridge(f"{base:02x}:00", base + 1, base + 5, upstream))

    def package(self, number):
        cores, node = range(8 * number, 8 * number + 8), 1 << number
        cpus = [*cores, *(core + CORES for core in cores)]
        children = self.cpu_object("NUMANode", number, cpus, node, extra=f'local_memory="{256 << 30}"')
        for core in cores:
            threads = "".join(self.cpu_object("PU", cpu, [cpu], node) for cpu in (core, core + CORES))
            children += self.cpu_object("Core", core, [core, core + CORES], node, threads)
        children += self.pcie_switch(2 * number) + self.pcie_switch(2 * number + 1)
        if number == 1:
            children += self.bridge(None, 0x80, 0x80, self.device(0x80, "0680", "", SWITCH))
        return self.cpu_object("Package", number, cpus, node, children, key=f"package{number}")

    def matrix(self):
        links = LINKS[self.name]
        ends = list(dict.fromkeys([*range(GPUS), *(end for link in links for end in link)]))
        indexes = "".join(self.index[end] + " " for end in ends)
        values = "".join(f"{25000 * ((a, b) in links or (b, a) in links)} " for a in ends for b in ends)
        return (
            f'<distances2hetero nbobjs="{len(ends)}" kind="25" name="NVLinkBandwidth">\n'
            f'<indexes length="{len(indexes)}">{indexes}</indexes>\n'
            f'<u64values length="{len(values)}">{values}</u64values>\n</distances2hetero>\n'
        )

    def fabric(self):
        """As halyard-info --record writes it. Even and odd GPUs are in different cliques."""
        return "".join(
            self.object(
                "Misc",
                'name="HalyardGPU"',
                infos(
                    NVIDIAUUID=uuid(gpu),
                    PCIAddress=f"{bus(gpu) << 8:x}",
                    NVLinkSwitched="1",
                    NVLinkFabric=f"{gpu % 2 + 7}1",
                ),
            )
            for gpu in range(GPUS)
        )


def infos(**pairs):
    return "".join(f'<info name="{name}" value="{value}"/>' for name, value in pairs.items())


def describe(name, title="gpu-node"):
    writer = Writer(name)
    children = infos(HostName=title) + writer.package(0) + writer.package(1)
    children += writer.fabric() if name == "fabric" else ""
    allowed = 'allowed_cpuset="0xffffffff" allowed_nodeset="0x3"'
    root = writer.cpu_object("Machine", 0, range(2 * CORES), 3, children, allowed)
    matrix = writer.matrix() if LINKS[name] else ""
    return f'<?xml version="1.0" encoding="UTF-8"?>\n<topology version="2.0">\n{root}{matrix}</topology>\n'


if __name__ == "__main__":
    print(describe(sys.argv[1]), end="")
