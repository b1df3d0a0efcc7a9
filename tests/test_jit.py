import os
import runpy
import subprocess
import sys

import numba

from cytorule import jit

MOMENTS = """
import logging, sys
import numpy as np
from cytorule.numerics.discriminant import moments
logging.basicConfig(level="INFO")
rng = np.random.default_rng(0)
print(moments(rng.normal(size=(5003, 7)), rng.integers(2, size=5003), 2).scatters.tolist())
logging.info("numba.np.linalg" in sys.modules and "The compiler was imported.")
"""


def test_the_run_that_compiles_says_so_and_gives_the_digits_of_later_runs(tmp_path):
    env = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path)}
    first, second = (
        subprocess.run([sys.executable, "-c", MOMENTS], env=env, capture_output=True, text=True, check=True)
        for _ in range(2)
    )
    assert "Compiling" in first.stderr and "Compiling" not in second.stderr
    assert "compiler was imported" in first.stderr and "compiler was imported" not in second.stderr
    assert first.stdout == second.stdout


KERNEL = """
from cytorule.jit import kernel

@kernel
def double(x):
    return 2 * x

print(double(21), sum(double.stats.cache_hits.values()))
"""


def test_a_damaged_cache_is_compiled_again_and_mended(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    script = tmp_path / "script.py"
    script.write_text(KERNEL)

    def cache_hits():
        runpy.run_path(str(script), run_name="__main__")
        answer, hits = capsys.readouterr().out.split()
        assert answer == "42"
        return int(hits)

    assert cache_hits() == 0
    for suffix, damage in [
        ("nbi", lambda content: b""),
        ("nbi", lambda content: content[: len(content) // 2]),
        ("nbi", lambda content: bytes(len(content))),
        ("nbc", lambda content: content[:100]),
    ]:
        (file,) = tmp_path.rglob(f"*.{suffix}")
        file.write_bytes(damage(file.read_bytes()))
        assert [cache_hits(), cache_hits()] == [0, 1]


CALLER = """
from callee import OFFSET, scaled
from cytorule.jit import kernel
print(kernel(lambda x: scaled(x) + sum([OFFSET[0] for _ in range(x)]))(1))
"""
CALLEE = """
from cytorule.jit import inner_kernel
from constants import OFFSET
scaled = inner_kernel(lambda x: {} * x)
"""


def test_a_kernel_follows_changes_to_what_it_takes_from_other_files(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "caller.py").write_text(CALLER)
    for factor, offset in [(2, 10), (3, 10), (3, 20)]:
        (tmp_path / "callee.py").write_text(CALLEE.format(factor))
        (tmp_path / "constants.py").write_text(f"import numpy\nOFFSET = numpy.array([{offset}])")
        jit._checksum.cache_clear()  # as in a new process
        runpy.run_path(str(tmp_path / "caller.py"), run_name="__main__")
        del sys.modules["callee"], sys.modules["constants"]
        assert int(capsys.readouterr().out) == factor + offset
