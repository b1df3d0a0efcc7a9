"""Running under a limit on address space, which `ulimit -v` and some cluster schedulers set.

When LLVM, BLAS or a table reader is refused memory it ends the whole process, and Python cannot catch that.
So under a limit the command runs in a second process, and this one explains an abrupt end.
"""

import os
import subprocess
import sys
from collections.abc import Container, Sequence

# By default these allocators reserve 64 MB for each thread, or a gigabyte at once, and use little of it.
FRUGAL_ALLOCATORS = {"MALLOC_ARENA_MAX": "1", "ARROW_DEFAULT_MEMORY_POOL": "system"}


def address_space_limit() -> int | None:
    """Return this process's limit in bytes, or None if it has none. Only Linux enforces one."""
    if sys.platform != "linux":
        return None
    import resource

    limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    return None if limit == resource.RLIM_INFINITY else limit


def run_watched(program: Sequence[str], limit: int, orderly: Container[int]) -> int:
    """Run a program and return its exit status, or 2 with a message if that is not one of `orderly`."""
    with subprocess.Popen(program, env=FRUGAL_ALLOCATORS | dict(os.environ)) as child:
        try:
            status = child.wait()
        except KeyboardInterrupt:
            child.terminate()  # and wait, so that it can delete its unfinished files
            return child.wait()
    if status in orderly:
        return status
    print(
        f"cytorule: the command ended abruptly, most likely because memory ran out: it may use only "
        f"{limit // 10**6:,} MB of address space (ulimit -v). Raise that limit, or set CYTORULE_THREADS=1.",
        file=sys.stderr,
    )
    return 2
