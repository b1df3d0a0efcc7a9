"""Made-up FCS files for the demo: known cell types seen through a noisy, uncompensated cytometer."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
from numpy.random import Generator

from cytorule.arrays import Floats
from cytorule.data.sample import Channel
from cytorule.data.spillover import Spillover
from cytorule.errors import CytoruleError
from cytorule.face import option
from cytorule.gating.gatingml.writer import gatingml
from cytorule.gating.geometry.axes import Axis, Signal
from cytorule.gating.geometry.regions import Box
from cytorule.gating.population import Gate, Population
from cytorule.io.fcs.writer import write_fcs
from cytorule.io.outputs import Outputs, csv_bytes, marked

MARK = "SIMULATED.txt"
SIGNATURE = "Simulated by cytorule demo"
TOP = 262_143
DETECTORS = ("FITC-A", "PE-A", "ECD-A", "PC5-A", "PC7-A")
SPILLOVER = Spillover(
    DETECTORS, np.eye(5) + 0.18 * np.eye(5, k=1) + 0.04 * np.eye(5, k=2) + 0.02 * np.eye(5, k=-1)
)

# Each cell type's forward and side scatter in thousands, then its markers' brightness in decades.
CELL_TYPES = {
    "T4": (65, 18, "CD45 4.4 CD3 4.1 CD4 3.9 CD5 4.0 CD7 3.8 CD38 2.8"),
    "T8": (66, 20, "CD45 4.4 CD3 4.1 CD8 4.3 CD5 3.9 CD7 3.9 CD38 2.7"),
    "B kappa": (60, 16, "CD45 4.3 CD19 3.8 CD20 4.2 Kappa 4.0 HLA-DR 4.1 CD38 3.0"),
    "B lambda": (60, 16, "CD45 4.3 CD19 3.8 CD20 4.2 Lambda 4.0 HLA-DR 4.1 CD38 3.0"),
    "NK": (70, 24, "CD45 4.3 CD56 3.5 CD16 4.0 CD7 4.0 CD38 3.4"),
    "monocyte": (110, 55, "CD45 4.1 CD14 4.3 CD33 4.1 CD13 3.9 CD11c 4.1 HLA-DR 3.9 CD4 3.0 CD38 3.5"),
    "granulocyte": (115, 135, "CD45 3.5 CD15 4.4 CD16 4.1 CD13 3.7 CD33 3.2 CD11c 3.3 CD10 3.1"),
    "progenitor": (90, 30, "CD45 3.3 CD34 4.0 CD117 3.5 CD38 3.7 HLA-DR 3.8 CD13 3.0 CD33 2.9"),
    "red precursor": (75, 28, "CD45 2.4 CD117 2.6 EpCAM 2.6"),
    "carcinoma": (135, 75, "EpCAM 3.7 CK 3.4"),
    "small carcinoma": (90, 38, "EpCAM 2.8 CK 2.6 CD45 2.4"),
    "blast": (100, 34, "CD45 3.2 CD34 3.9 CD117 3.7 CD33 3.7 CD13 3.5 HLA-DR 3.7 CD38 3.4 CD56 3.0 CD7 2.9"),
}
MARROW = dict(zip(CELL_TYPES, (9, 6, 2, 1.4, 2, 7, 58, 1.5, 13), strict=False))
TUMOUR = {"carcinoma": 70.0, "small carcinoma": 30.0}
SORTING_PANEL = ("CK", "EpCAM", "CD45", "CD34", "CD33")
BLOOD = {"T4": 22, "T8": 12, "B kappa": 4, "B lambda": 3, "NK": 6, "monocyte": 9, "granulocyte": 44}
BLOOD_PANEL = ("CD3", "CD19", "CD45", "CD8", "CD4")
# Each gate's name, the number of its parent, and its limits on two channels, as a person would draw a rectangle.
BLOOD_GATES = (
    ("Lymphocytes", None, {"CD45": (2500, None), "SSC-A": (None, 36_000)}),
    ("T cells", 0, {"CD3": (1200, None), "CD19": (None, 900)}),
    ("CD4 T cells", 1, {"CD4": (1000, None), "CD8": (None, 1500)}),
    ("CD8 T cells", 1, {"CD4": (None, 1000), "CD8": (1500, None)}),
    ("B cells", 0, {"CD3": (None, 1200), "CD19": (900, None)}),
    ("Monocytes", None, {"CD45": (2500, None), "SSC-A": (36_000, 84_000)}),
    ("Granulocytes", None, {"CD45": (400, None), "SSC-A": (84_000, None)}),
)
LEUKAEMIA_PANELS = (
    ("IgG1-FITC", "IgG1-PE", "CD45", "IgG1-PC5", "IgG1-PC7"),
    ("Kappa", "Lambda", "CD45", "CD19", "CD20"),
    ("CD7", "CD4", "CD45", "CD8", "CD3"),
    ("CD15", "CD13", "CD45", "CD16", "CD56"),
    ("CD14", "CD11c", "CD45", "CD64", "CD33"),
    ("HLA-DR", "CD117", "CD45", "CD34", "CD38"),
    ("CD5", "CD19", "CD45", "CD3", "CD10"),
)


def _typical(cell_type: str, panel: Sequence[str]) -> Floats:
    """Return log10 of a cell type's scatter and of its light from each marker."""
    forward, side, markers = CELL_TYPES[cell_type]
    brightness = dict(zip(markers.split()[::2], map(float, markers.split()[1::2]), strict=True))
    glow = 1.5 + side / 200  # granular cells have more autofluorescence
    return np.array([*np.log10([1e3 * forward, 1e3 * side]), *(brightness.get(m, glow) for m in panel)])


def write_tube(
    path: Path, panel: Sequence[str], mix: Mapping[str, float], events: int, rng: Generator, drift: float = 0
) -> None:
    """Write one tube of cell types in the proportions `mix`; `drift` is the SD of its staining, in decades."""
    spread = np.array([0.06, 0.1, *[0.28] * len(panel)])
    centres = np.array([_typical(cell_type, panel) for cell_type in mix])
    centres += drift * spread / spread.max() * rng.standard_normal(len(spread))
    shares = np.array([*mix.values()]) / sum(mix.values())
    size = 0.04 * rng.standard_normal((events, 1))  # a larger cell is brighter everywhere
    logs = centres[rng.choice(len(mix), events, p=shares)] + size
    light = 10 ** (logs + spread * rng.standard_normal(logs.shape))
    light[:, 2:] = light[:, 2:] @ SPILLOVER.matrix
    light += np.sqrt(45**2 + 6 * light) * rng.standard_normal(light.shape)  # electronic and photon noise
    seconds = np.cumsum(rng.exponential(1 / 1500, events))
    names = [("FSC-A", ""), ("SSC-A", ""), *zip(DETECTORS, panel, strict=True), ("Time", "")]
    write_fcs(
        path,
        [Channel(name, label, range=TOP + 1) for name, label in names],
        np.column_stack([light.clip(max=TOP), seconds]).astype(np.float32),
        spillover=SPILLOVER,
        keywords={"$CYT": "Simulated cytometer", "$COM": f"{SIGNATURE}; not a measurement"},
    )


@contextmanager
def _simulated(folder: Path) -> Iterator[Callable[[str], Path]]:
    """Yield the function that opens a draft, in a folder that is empty or was filled by an earlier demo."""
    if any(folder.glob("*")) and not (folder / MARK).exists():
        raise CytoruleError(
            f"{folder} already holds files that the demo did not write. Choose another {option('out')}.",
            code="would_overwrite",
            parameter="out",
        )
    with Outputs(folder, "demo") as outputs:
        draft = partial(outputs.draft, is_ours=_is_simulated)
        draft(MARK).write_text(f"{SIGNATURE}, which overwrites these files on each run.\n")
        yield draft


def _is_simulated(path: Path) -> bool:
    """A tube says so in its keywords and a gate file in a comment. A sheet starts with the first simulated tubes."""
    return marked(f"{SIGNATURE}|^file,sample,tube,label\nP0(01|41)_tube1.fcs,")(path)


def write_cells(folder: Path, rng: Generator) -> None:
    """Write marrow.fcs, tumour.fcs and mixed.fcs, which is marrow with 5% tumour cells."""
    mixed = MARROW | {name: share * 5 / 95 for name, share in TUMOUR.items()}
    with _simulated(folder) as draft:
        for name, mix in (("marrow", MARROW), ("tumour", TUMOUR), ("mixed", mixed)):
            write_tube(draft(f"{name}.fcs"), SORTING_PANEL, mix, 30_000, rng)


def write_populations(folder: Path, rng: Generator) -> None:
    """Write blood from three donors with gates.xml, which suits them, and from four whose staining has drifted."""
    signals = {
        marker: Signal(detector, "file") for marker, detector in zip(BLOOD_PANEL, DETECTORS, strict=True)
    }
    gates = []
    for name, parent, limits in BLOOD_GATES:
        axes = tuple(Axis(signals.get(channel, Signal(channel))) for channel in limits)
        gates.append(Gate(name, Box(axes, *zip(*limits.values(), strict=True)), parent))
    names = [*(f"gated{number}" for number in (1, 2, 3)), *(f"new{number}" for number in (1, 2, 3, 4))]
    with _simulated(folder) as draft:
        draft("gates.xml").write_bytes(
            gatingml(Population(tuple(gates))) + f"<!-- {SIGNATURE} -->\n".encode()
        )
        for name in names:
            mix = {cell_type: share * rng.lognormal(0, 0.25) for cell_type, share in BLOOD.items()}
            write_tube(
                draft(f"{name}.fcs"), BLOOD_PANEL, mix, 8_000, rng, drift=0.2 if "new" in name else 0.02
            )


def write_patients(folder: Path, rng: Generator) -> None:
    """Write seven tubes for each of 46 people, listed in train.csv (40) and new.csv (6)."""
    with _simulated(folder) as draft:
        for sheet, people in (("train.csv", range(1, 41)), ("new.csv", range(41, 47))):
            rows: list[Sequence[str]] = [("file", "sample", "tube", "label")]
            for number in people:
                sample, label = f"P{number:03}", "aml" if number % 3 == 0 else "normal"
                mix = {name: share * rng.lognormal(0, 0.3) for name, share in MARROW.items()}
                if label == "aml":
                    mix["blast"] = 10 ** rng.uniform(0.3, 1.9)
                for tube, panel in enumerate(LEUKAEMIA_PANELS, 1):
                    rows.append((f"{sample}_tube{tube}.fcs", sample, f"Tube{tube}", label))
                    write_tube(draft(rows[-1][0]), panel, mix, 3_000, rng, drift=0.06)
            draft(sheet).write_bytes(csv_bytes(rows))
