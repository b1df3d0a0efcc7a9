"""The figures in docs/methods/cell-estimates.md. Name some of the functions at the end to run only those."""

import sys
from itertools import combinations

import numpy as np
import pandas as pd
from harness import DATA
from new_samples import MAX_LEAK, TRAINING_SAMPLES, tasks

import cytorule
from cytorule.cells import apply, fit

METHODS = ("auto", "logistic", "lda")


def holds(estimate, truth: float) -> float:
    return np.nan if estimate is None else float(estimate.lower <= truth <= estimate.upper)


def width(estimate) -> float:
    return np.nan if estimate is None else 100 * estimate.width


def new_samples(method: str = "auto") -> None:
    """Train on three samples, and judge the statements and flags on the others, as measured and changed."""
    rows = []
    for task in tasks():
        result = task.fit(task.samples[:TRAINING_SAMPLES], method)
        promised = result.summary()["held_out"]["yield"]
        for sample in task.samples[TRAINING_SAMPLES:]:
            frames, wanted = task.files(sample)
            for change, file in zip(frames, apply(result.model, list(frames.values())).files, strict=True):
                parent = result.model.parent  # shares are of the gate that the clean-up drew, if any
                inside = wanted if parent is None else wanted[parent.members(cytorule.read(frames[change]))]
                rows.append(
                    {
                        "set": task.name,
                        "population": task.population,
                        "change": change,
                        "before": holds(file.before, 1 - inside.mean()),
                        "after": holds(file.after, np.mean(~wanted[file.keep]) if file.kept else 0),
                        "width before": width(file.before),
                        "width after": width(file.after),
                        "wanted": 100 * wanted.mean(),
                        "fall": promised - file.keep[wanted].mean() if wanted.any() else 0,
                        "leak": file.keep[~wanted].mean(),
                        "flagged": bool(file.flags),
                    }
                )
    table = pd.DataFrame(rows)
    measured = table[table.change == "as measured"]
    for name, part in [
        *measured.groupby("set"),
        ("as measured", measured),
        ("changed", table.drop(measured.index)),
    ]:
        falls, leaks = part.fall >= 0.1, part.leak > 3 * MAX_LEAK
        harmed, sound = falls | leaks, (part.fall < 0.05) & (part.leak < 2 * MAX_LEAK)
        print(f"{name}, {len(part)} files; wanted cells are {part.wanted.median():.1f}% at the median")
        for when in ("before", "after"):
            print(
                f"  {when}: given for {part[when].notna().mean():.0%}, true in {part[when].mean():.1%}, "
                f"median width {part[f'width {when}'].median():.1f} points"
            )
        groups = {"harmed": harmed, "yield fell": falls, "leaked": leaks, "unharmed": ~harmed, "sound": sound}
        print("  flagged:", ", ".join(f"{part.flagged[g].sum()} of {g.sum()} {k}" for k, g in groups.items()))


def real_mixtures() -> None:
    folder = DATA / "cells" / "mixtures"
    pure, mixed = (pd.read_parquet(folder / name) for name in ("pure.parquet", "mixtures.parquet"))
    expected = pd.read_csv(folder / "expected.csv")
    for pair, keep in (("high", "Micrococcus luteus"), ("low", "Pseudomonas putida")):
        parts = [part for _, part in mixed[mixed.pair == pair].groupby("nominal_pct")]
        for method in METHODS:
            model = fit(data=pure[pure.pair == pair], label="label", keep=keep, method=method).model
            files = apply(model, parts).files
            given = [
                (f.before, truth) for f, truth in zip(files, expected[f"P_{pair}"], strict=True) if f.before
            ]
            error = f"{np.mean([100 * abs(e.share - truth) for e, truth in given]):.1f}" if given else "no"
            print(
                f"{pair}, {method}: {len(given)} of 13 given, {sum(holds(*each) for each in given):.0f} true, "
                f"{error} points of error; {sum(bool(file.flags) for file in files)} flagged"
            )


def replicate_tubes() -> None:
    folder = DATA / "cells" / "pure_tubes"
    species = sorted(path.name.removesuffix("_1.fcs") for path in folder.glob("*_1.fcs"))
    for method in METHODS:
        flags, errors, inside = [], [], []
        for pair in combinations(species, 2):
            model = fit(
                classes={name: folder / f"{name}_1.fcs" for name in pair}, keep=pair[0], method=method
            ).model
            good, bad = (cytorule.read(folder / f"{name}_2.fcs") for name in pair)
            for share in (0, 0.01, 0.1, 0.5, 0.9, 1):
                cut = round(share * bad.events)
                values = np.vstack([bad.values[:cut], good.values[cut:]])
                (file,) = apply(model, pd.DataFrame(values, columns=[c.name for c in good.channels])).files
                flags.append(bool(file.flags))
                if file.before:
                    errors.append(100 * abs(file.before.share - share))
                    inside.append(file.before.lower <= share <= file.before.upper)
        print(
            f"second tubes, {method}: {sum(flags)} of {len(flags)} flagged, {sum(inside)} of {len(inside)} true;",
            end=" ",
        )
        print(f"mean error {np.mean(errors):.2f} points")


def report_dilution(name: str, count: int, files) -> None:
    found = (
        np.array([[f.before.share, f.before.lower, f.before.upper] for f in files if f.before])
        * files[0].events
    )
    share, lower, upper = np.median(found, axis=0)
    limit = np.median([f.limits.detection * f.events for f in files if f.limits])
    print(
        f"{name}, {count} in {files[0].events:,}: detected in {np.sum(found[:, 1] > 0)} of {len(files)}, "
        f"given for {len(found)}, true in {np.sum((found[:, 1] <= count) & (count <= found[:, 2]))}, "
        f"flagged {sum(bool(f.flags) for f in files)}; "
        f"median {share:.0f} ({lower:.0f} to {upper:.0f}); limit of detection {limit:.0f}"
    )


def distinct_cells(fits: int = 5, files: int = 8) -> None:
    """Tumour cells seven standard deviations from normal ones, in files of 100,000 events."""
    rng = np.random.default_rng(0)

    def events(total: int, tumour: int) -> np.ndarray:
        values = rng.normal(size=(total, 6))
        values[:, 0] += 3 * (rng.random(total) < 0.3)
        values[:tumour, 1:3] += 5
        return values

    for normal in (5_000, 20_000):
        found = {0: [], 20: [], 50: []}
        for _ in range(fits):
            classes = {"normal": events(normal, 0), "tumour": events(5_000, 5_000)}
            model = fit(classes=classes, keep="normal", max_leak=MAX_LEAK, transform="none").model
            for count, results in found.items():
                results += [apply(model, events(100_000, count)).files[0] for _ in range(files)]
        for count, results in found.items():
            report_dilution(f"trained on {normal:,} normal cells", count, results)


def marrow_dilution(splits: int = 10) -> None:
    """Train on half of one leukaemic marrow, and dilute the other half's blasts in its other cells."""
    marrow = pd.read_parquet(DATA / "cells" / "aml_marrow.parquet").drop(columns="sample")
    marrow["label"] = np.where(marrow.label.isin(["blast34", "blastother"]), "blast", "normal")
    found = {count: [] for count in (0, 10, 30, 100, 300, 1000)}
    for seed in range(splits):
        shuffled = marrow.sample(frac=1, random_state=seed)
        training, rest = shuffled[::2], shuffled[1::2]
        model = fit(data=training, label="label", keep="normal", max_leak=MAX_LEAK).model
        blasts, normal = (rest[rest.label == name].drop(columns="label") for name in ("blast", "normal"))
        for count, results in found.items():
            results += apply(model, pd.concat([blasts[:count], normal[: 10_000 - count]])).files
    for count, results in found.items():
        report_dilution("marrow", count, results)


if __name__ == "__main__":
    for part in (new_samples, real_mixtures, replicate_tubes, distinct_cells, marrow_dilution):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
