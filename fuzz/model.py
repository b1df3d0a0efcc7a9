"""Fuzz the model loader, and now and then use what it accepts: python fuzz/model.py [CASES].

Bounds are checked in the kernels here, so that an index that the loader lets through is a finding.
"""

import json
import os
import random
import sys
import tempfile
import zlib
from pathlib import Path

os.environ |= {"NUMBA_BOUNDSCHECK": "1", "CYTORULE_THREADS": "1"}
os.environ.setdefault("NUMBA_CACHE_DIR", str(Path(tempfile.gettempdir(), "cytorule-fuzz-kernels")))

from harness import fuzz, scramble

import cytorule
from cytorule.cells.model import CellModel

MODELS = Path(__file__).parents[1] / "tests" / "models"
SEEDS = [path.read_bytes() for path in sorted(MODELS.glob("*/*.json")) if path.stem != "expected"]
VALUES = [None, True, "", "x", "auto", -1, 0, 1, 2, 7, 0.5, 10**6, 2**63, 10**30, 1e308, -1e308, 1e-320]
VALUES += [[], [[]], [0], [1.5], [[0, 1], [2]], ["a"], [None], {}]


def mutate(rng: random.Random) -> bytes:
    (seed,) = rng.choices(SEEDS, [1 / max(len(seed), 10_000) for seed in SEEDS])  # large ones are slow
    if rng.random() < 0.15:
        return scramble(seed, rng) if rng.random() < 0.99 else b"[" * 10**5
    root = json.loads(seed)
    for _ in range(rng.choice((1, 1, 2))):
        parent, key = root, "model" if rng.random() < 0.97 else rng.choice(list(root))
        while isinstance(child := parent.get(key) if parent is root else parent[key], dict | list) and child:
            if parent is not root and rng.random() < 0.2:
                break
            parent, key = child, rng.choice(list(child) if isinstance(child, dict) else range(len(child)))
        action = rng.random()
        if action < 0.2 and parent is not root:
            del parent[key]
        elif action < 0.35 and isinstance(child, list) and child:
            parent[key] = rng.choice((child + child[:1], child[::-1], [child], child[0]))
        else:
            parent[key] = json.loads(json.dumps(rng.choice(VALUES)))
    return json.dumps(root).encode()


def use(path: Path) -> None:
    model = cytorule.load(path)
    content = path.read_bytes()
    if content in SEEDS or zlib.crc32(content) % 3 == 0:
        if isinstance(model, CellModel):
            str(cytorule.cells.apply(model, MODELS / "tube.fcs"))
        elif isinstance(model, cytorule.populations.PopulationModel):
            str(cytorule.populations.apply(model, MODELS / "tube.fcs"))
        else:
            str(cytorule.patients.predict(model, MODELS / ("sheet.csv" if model.tubes else "table.csv")))


if __name__ == "__main__":
    sys.exit(fuzz("model.json", SEEDS, mutate, use))
