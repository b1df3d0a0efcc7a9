"""The figures in docs/how-to/use-your-gates.md and export-to-a-sorter.md: `python benchmarks/accuracy_export.py`.

A folder as the argument keeps the fitted models, so that a second run is quick.
"""

import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from accuracy_cells import TASKS
from harness import DATA, threads
from lxml import etree
from matplotlib.path import Path as Outline

import cytorule
from cytorule import simulate
from cytorule.data.sample import Sample
from cytorule.gating.markup.elements import DATA as DATA_TYPE
from cytorule.gating.markup.elements import GATING, vertices
from cytorule.io.fcs.writer import write_fcs

with warnings.catch_warnings(action="ignore"):
    from flowkit import transforms

LIMITS = (0.001, 0.01)


def scales(top: float) -> dict[str, Callable[[np.ndarray], np.ndarray]]:
    """FlowKit's scales with their usual settings, which owe nothing to the axes that the export chose."""
    logicle = transforms.LogicleTransform(top, 0.5, 4.5, 0)
    biex = transforms.WSPBiexTransform(width=-100, positive=np.log10(top) - 1, max_value=top)
    return {"linear": np.array, "logicle": lambda values: logicle.apply(np.array(values)), "biex": biex.apply}


def stored_counts() -> None:
    for name in ("flowjo_tissues", "flowjo"):
        folder = DATA / "cells" / name
        print(name, cytorule.gating.count(folder / "gating.wsp", sorted(folder.glob("*.fcs"))).headline())


def cases(folder: Path) -> Iterator[tuple[str, dict, Path, Sample, np.ndarray]]:
    """Yield each case's name, what to fit to, a sample for the export, fresh cells and which are wanted."""
    rng = np.random.default_rng(0)
    simulate.write_cells(folder / "demo", rng)
    tubes = {name: [folder / "demo" / f"{name}.fcs"] for name in ("marrow", "tumour")}
    fresh = {name: [] for name in tubes}
    for _ in range(6):
        simulate.write_cells(folder / "fresh", rng)
        for name, pieces in fresh.items():
            pieces.append(np.array(cytorule.read(folder / "fresh" / f"{name}.fcs").values))
    marrow, tumour = (np.concatenate(pieces) for pieces in fresh.values())
    mixed = folder / "demo" / "mixed.fcs"
    cells = cytorule.read(mixed).holding(np.concatenate([marrow, tumour]))
    yield (
        "tutorial",
        {"classes": tubes, "keep": "marrow"},
        mixed,
        cells,
        np.arange(cells.events) < len(marrow),
    )
    for task in TASKS:
        train, test = (DATA / "cells" / "tasks" / f"{task}.{part}.parquet" for part in ("train", "test"))
        wanted = (pd.read_parquet(test, columns=["label"]).label == "wanted").to_numpy()
        table, sample = cytorule.read(train), folder / f"{task}.fcs"  # a workspace opens only FCS files
        write_fcs(sample, table.channels, table.values)
        yield task, {"data": train, "label": "label", "keep": "wanted"}, sample, cytorule.read(test), wanted


def joined_on(scale: Callable, document: bytes, values: dict[str, np.ndarray]) -> np.ndarray:
    """Return the events that a workspace's chain of gates keeps, with its vertices joined on a scale."""
    kept = True
    for gate in etree.fromstring(document).iter(GATING + "RectangleGate", GATING + "PolygonGate"):
        dimensions = gate.findall(GATING + "dimension")
        columns = [values[each[0].get(DATA_TYPE + "name").removeprefix("Comp-")] for each in dimensions]
        if gate.tag == GATING + "PolygonGate":
            outline = Outline(np.column_stack([scale(column) for column in vertices(gate).T]))
            places = np.column_stack([scale(column) for column in columns])
            # A biexponential scale piles events on its ends, where a gate that reaches them takes them in.
            low, high = scale(np.array([-1e12, 1e12]))
            kept &= outline.contains_points(places.clip(low + 1e-6, high - 1e-6))
            continue
        for each, column in zip(dimensions, columns, strict=True):
            kept &= (column >= float(each.get(GATING + "min", "-inf"))) & (
                column < float(each.get(GATING + "max", "inf"))
            )
    return kept


def exports(folder: Path) -> None:
    """Yield and leak on fresh cells, in per cent, of the model and of each way to read its export."""
    rows = {}
    for name, training, sample, fresh, wanted in cases(folder):
        for limit in LIMITS:
            saved = folder / f"{name}-{limit}.json"
            if not saved.exists():
                try:
                    cytorule.save(cytorule.cells.fit(method="gates", max_leak=limit, **training).model, saved)
                except cytorule.CytoruleError as refusal:
                    print(name, limit, refusal)
                    continue
            model = cytorule.load(saved)
            pre, scaled = model.preprocessing, model.preprocessing.apply(fresh)
            values = {
                channel.name.replace("/", "_").removeprefix("Comp-"): scale.inverse(column)
                for channel, scale, column in zip(pre.channels, pre.scales, scaled.T, strict=True)
            }
            flowjo, gatingml, sheet = (
                cytorule.cells.export(model, to=to, sample=sample) for to in ("flowjo", "gatingml", "sheet")
            )
            top = max(262144, *(np.nanmax(column) for column in values.values()))
            readings = {
                "model": model.score(scaled) > model.cutoff,
                **{key: joined_on(scale, flowjo.document, values) for key, scale in scales(top).items()},
                "grid": flowjo.gates.members(fresh),
                "Gating-ML": gatingml.gates.members(fresh),
                "sheet": sheet.gates.members(fresh),
            }
            for measure, cells in (("yield", wanted), ("leak", ~wanted)):
                rows[measure, name, limit] = {key: 100 * kept[cells].mean() for key, kept in readings.items()}
            corners = [
                [len(getattr(gate.region, "vertices", "")) for gate in each.gates.gates]
                for each in (flowjo, sheet)
            ]
            print(name, limit, f"{np.sum(~wanted):,} unwanted cells; vertices", *corners, flush=True)
    table = pd.DataFrame(rows).T.sort_index()
    print(table.round(3).to_string())
    lost = table.loc["yield"].rsub(table.loc["yield", "model"], axis=0)
    print("most points of yield lost", lost.max().round(2).to_dict())
    leaks = table.loc["leak"]
    print("total leak against the model's", (leaks.sum() / leaks.model.sum()).round(3).to_dict())


if __name__ == "__main__":
    with threads(1), tempfile.TemporaryDirectory() as temporary:
        stored_counts()
        exports(Path(sys.argv[1] if sys.argv[1:] else temporary))
