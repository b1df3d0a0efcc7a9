"""The clean-up: the leak limit and blank samples with debris, what clean files lose, and agreement with others."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from harness import DATA

import cytorule
from cytorule.cells import apply, fit
from cytorule.labelled.cleaning import clean
from cytorule.labelled.source import Source
from cytorule.labelled.tubes import Naming, Tube, from_labels

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from dirty_tubes import DEBRIS, MARROW, cells, debris, tube

CELLS = DATA / "cells"
COUNT, SEEDS = 5000, 3


def cleaned(samples, label=None):
    labels = from_labels(samples, label, "label") if label else [Naming.constant("all")] * len(samples)
    tubes = [Tube(sample, own, Naming.constant("all")) for sample, own in zip(samples, labels, strict=True)]
    return clean(tubes, Source(data=samples, label="any", clean="auto"))


def trial(kind, share, in_both, mode, seed):
    """Return the leak of true tumour cells, and what a tumour-free sample with 20% debris reads."""
    rng = np.random.default_rng([seed, DEBRIS.index(kind), round(100 * share), in_both])
    dirt = round(COUNT * share / (1 - share))
    tubes = {
        "marrow": tube(rng, cells(MARROW, COUNT, rng), debris(kind, dirt * in_both, rng)),
        "tumour": tube(rng, cells("tumour", COUNT, rng), debris(kind, dirt, rng)),
    }
    model = fit(classes=tubes, keep="marrow", max_leak=0.01, method="qda", clean=mode).model
    marrow = cells(MARROW, 8000, rng)
    files = [cells("tumour", 30_000, rng), tube(rng, marrow, debris(kind, 2000, rng)), marrow]
    pure, blank, spotless = apply(model, files).files
    return {
        "leak": pure.kept / pure.events,
        "over limit": pure.kept / pure.events > 0.01,
        "blank reads": blank.before.share if blank.before else np.nan,
        "called positive": bool(blank.before and blank.before.lower > 0),
        "without its debris": bool(spotless.before and spotless.before.lower > 0),
    }


def simulations():
    rows = [
        {"clean": mode, "debris": share, **trial(kind, share, in_both, mode, seed)}
        for mode, seeds in (("auto", SEEDS), ("none", 1))
        for share in (0.1, 0.5)
        for kind in DEBRIS
        for in_both in (False, True)
        for seed in range(seeds)
    ]
    print(pd.DataFrame(rows).groupby(["clean", "debris"]).mean().round(4).to_string())


def losses():
    sets = {"pure_tubes": (sorted((CELLS / "pure_tubes").glob("*.fcs")), None)}
    sets["flowjo"] = ([CELLS / "flowjo" / "68983.fcs"], None)
    for folder in ("tasks", "populations"):
        for path in sorted((CELLS / folder).rglob("*.parquet")):
            sets[str(path.relative_to(CELLS))] = ([path], "label")
    for name, (paths, label) in sets.items():
        samples = [cytorule.read(path) for path in paths]
        found = cleaned(samples, label)
        lost = sum(file.total for file in found.removed)
        print(f"{name}: {lost} events lost", *(finding.code for finding in found.findings))


def agreement():
    for _, row in pd.read_csv(CELLS / "cleanup" / "peacoqc_verdicts.csv").iterrows():
        sample = cytorule.read(CELLS / "cleanup" / f"{row.file}.fcs")
        ours, theirs = cleaned([sample]).stretches[0].holds(0, sample.events), np.zeros(sample.events, bool)
        for span in row.removed_row_ranges.split():
            theirs[slice(*map(int, span.split(":")))] = True
        print(
            f"{row.file}: ours {ours.mean():.1%}, peacoqc {theirs.mean():.1%}, both {(ours & theirs).mean():.1%}, "
            f"same verdict {(ours == theirs).mean():.1%}"
        )
    spleens = pd.read_parquet(CELLS / "cleanup" / "mouse_spleen_pregates.parquet")
    events = spleens.drop(columns=["label", "sample"])
    gates = cleaned([cytorule.read(own) for _, own in events.groupby(spleens["sample"])]).gates
    removed = pd.Series(~gates.members(cytorule.read(events)))
    print("Share removed, by the authors' gate:", removed.groupby(spleens["label"]).mean().round(4).to_dict())


if __name__ == "__main__":
    for part in (agreement, losses, simulations):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
