"""`cells calibrate`: the yield that a sample restores, the guarantee after a control, and real mixtures."""

import sys

import numpy as np
import pandas as pd
from harness import DATA

import cytorule
from cytorule.cells import apply, calibrate, fit
from cytorule.gating import read_gates

FLOWJO = DATA / "cells" / "flowjo"


class Spleen:
    """The file of the FlowJo workspace, with changes of gain and staining made to it."""

    def __init__(self):
        self.sample = cytorule.read(FLOWJO / "68983.fcs")
        self.raw = self.sample.values.astype(float)
        self.names = [channel.name for channel in self.sample.channels]
        gates = read_gates(FLOWJO / "gating.wsp")
        self.nk, self.positive, self.parent = (
            gates.population(name, self.sample).members(self.sample)
            for name in ("NK cells", "NK1_1+", "Singlets2")
        )

    def gain(self, factor, *detectors):
        return self.raw * np.where(np.isin(self.names, detectors), factor, 1)

    def stain(self, change):
        """Change the compensated NK1.1 signal, and with it what that dye spills into the other detectors."""
        matrix = self.sample.spillover
        columns, dye = [self.names.index(name) for name in matrix.channels], matrix.channels.index("PE-A")
        dyes = self.raw[:, columns] @ matrix.unmixing_matrix()
        dyes[:, dye] = change(dyes[:, dye])
        raw = self.raw.copy()
        raw[:, columns] = dyes @ matrix.matrix
        return raw

    def changes(self):
        def above_gate(x):
            edge = x[self.positive].min()
            return np.where(x > edge, edge + (x - edge) / 4, x)

        return {
            "none": self.raw,
            "FSC-A × 1.3": self.gain(1.3, "FSC-A"),
            "FSC-A, -H × 1.3": self.gain(1.3, "FSC-A", "FSC-H"),
            "NK1.1 above 0 × 0.25": self.stain(lambda x: np.where(x > 0, x / 4, x)),
            "NK1.1 above gate × 0.25": self.stain(above_gate),
            "NK1.1+ cells × 0.25": self.stain(lambda x: np.where(self.positive, x / 4, x)),
            "PE detector × 0.25": self.gain(0.25, "PE-A"),
        }

    def model(self, rows, method, seed):
        options = {
            "gates": FLOWJO / "gating.wsp",
            "keep": "NK cells",
            "parent": "Singlets2",
            "max_leak": 0.01,
        }
        return fit(data=self.sample.holding(self.raw[rows]), method=method, seed=seed, **options).model


def kept(model, sample):
    keeps = model.score(model.preprocessing.apply(sample)) > model.cutoff
    return keeps if model.parent is None else keeps & model.parent.members(sample)


def nk_gate(seeds=2):
    """Fit on half of the file, and change, calibrate and count the other half."""
    spleen, rows = Spleen(), []
    for method in ("gates", "lda", "auto"):
        for seed in range(seeds):
            training = np.random.default_rng(seed).random(len(spleen.raw)) < 0.5
            model = spleen.model(training, method, seed)
            nk, other = spleen.nk[~training], (spleen.parent & ~spleen.nk)[~training]
            for change, raw in spleen.changes().items():
                today = spleen.sample.holding(raw[~training])
                old, new = (kept(each, today) for each in (model, calibrate(model, sample=today).model))
                rows.append(
                    [method, change, old[nk].mean(), new[nk].mean(), old[other].mean(), new[other].mean()]
                )
    columns = ["method", "change", "yield before", "yield after", "leak before", "leak after"]
    print(
        (100 * pd.DataFrame(rows, columns=columns).groupby(columns[:2], sort=False).mean())
        .round(1)
        .to_string()
    )


def guarantee():
    """Draw control tubes from a changed file, whose unwanted cells then give the true leak."""
    spleen = Spleen()
    model = spleen.model(slice(None), "lda", 0)
    raw = spleen.changes()["NK1.1 above 0 × 0.25"]
    unwanted = spleen.sample.holding(raw[~spleen.nk])
    for with_sample, runs in ((False, 200), (True, 60)):
        rng, leaks = np.random.default_rng(0), []
        for _ in range(runs):
            drawn = rng.integers(len(raw), size=3000)
            control = spleen.sample.holding(raw[drawn[~spleen.nk[drawn]]])
            sample = spleen.sample.holding(raw[drawn]) if with_sample else None
            today = calibrate(model, sample=sample, classes={"other": control}).model
            leaks.append(kept(today, unwanted).sum() / today.parent.members(unwanted).sum())
        how = "a control gated out of the sample" if with_sample else "a control alone"
        missed = np.sum(np.array(leaks) > 0.01)
        print(f"{how}: the 1% limit is missed in {missed} of {runs}; mean leak {np.mean(leaks):.2%}")


def mixtures():
    """Estimate each real mixture with the pure tubes' model, and with that model calibrated on the mixture."""
    folder = DATA / "cells" / "mixtures"
    pure, mixed = (pd.read_parquet(folder / name) for name in ("pure.parquet", "mixtures.parquet"))
    expected = pd.read_csv(folder / "expected.csv")
    for pair, keep in (("high", "Micrococcus luteus"), ("low", "Pseudomonas putida")):
        model = fit(data=pure[pure.pair == pair], label="label", keep=keep).model
        parts = [part for _, part in mixed[mixed.pair == pair].groupby("nominal_pct")]
        for name, models in (
            ("before", [model] * len(parts)),
            ("after", [calibrate(model, sample=p).model for p in parts]),
        ):
            files = [
                apply(each, part).summary()["files"][0] for each, part in zip(models, parts, strict=True)
            ]
            estimates = np.array([file["unwanted_share"] for file in files], float)
            counted = np.array([1 - file["kept"] / file["events"] for file in files])
            errors, plain = (
                100 * np.abs(each - expected[f"P_{pair}"].to_numpy()) for each in (estimates, counted)
            )
            given = errors[np.isfinite(errors)]
            print(
                f"{pair}, {name}: the share not kept is off by {plain.mean():.1f} points; "
                f"{len(given)} estimates are given, off by {given.sum() / max(1, len(given)):.1f}"
            )


if __name__ == "__main__":
    for part in (nk_gate, mixtures, guarantee):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
