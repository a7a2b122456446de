"""How much more memory this process may take."""

import resource
from collections.abc import Iterator
from pathlib import Path

import psutil

# By controller, which is nameless in cgroup v2: the folder under /sys/fs/cgroup, the file with the
# limit, and the entry of memory.stat that counts what is in use, without the disk cache.
CGROUPS = {
    "": ("", "memory.max", "anon"),
    "memory": ("memory", "memory.limit_in_bytes", "total_rss"),
}


def free_memory(ranks_on_host: int) -> int:
    """In bytes. The ranks on a host share its memory, and their job's or container's limit."""
    shared = min([psutil.virtual_memory().available, *free_in_cgroups(Path("/"))])
    limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    if limit == resource.RLIM_INFINITY:
        return max(0, shared // ranks_on_host)
    return max(0, min(shared // ranks_on_host, limit - psutil.Process().memory_info().vms))


def free_in_cgroups(root: Path) -> Iterator[int]:
    """What is left in each control group with a limit that holds this process."""
    for line in _lines(root / "proc/self/cgroup"):
        _, controllers, group = line.split(":", 2)
        for controller in CGROUPS.keys() & controllers.split(","):
            mount, limit_file, in_use = CGROUPS[controller]
            own = Path(group.lstrip("/"))
            for folder in (root / "sys/fs/cgroup" / mount / name for name in (own, *own.parents)):
                limit = "".join(_lines(folder / limit_file))
                if limit.isdigit():
                    figures = dict(entry.split() for entry in _lines(folder / "memory.stat"))
                    yield int(limit) - int(figures.get(in_use, 0))


def _lines(file: Path) -> list[str]:
    return file.read_text().splitlines() if file.is_file() else []
