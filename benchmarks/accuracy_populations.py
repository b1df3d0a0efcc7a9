"""The figures in docs/methods/populations.md. Arguments choose among the functions that print them."""

import sys
from collections.abc import Iterator
from functools import cache

import numpy as np
import pandas as pd
from harness import DATA
from scipy.stats import spearmanr

import cytorule

SETS = ("hipc_tcell", "multicentre_cytof", "gvhd", "mouse_spleen")
SPECIES = ("bacteroides_thetaiotaomicron", "bacteroides_uniformis", "escherichia_coli")


@cache
def split(name: str) -> tuple[pd.DataFrame, list[pd.DataFrame]]:
    """Return a set's first three samples together, and each of the others."""
    cells = pd.read_parquet(DATA / "cells" / "populations" / f"{name}.parquet")
    samples = [sample for _, sample in cells.groupby("sample", sort=False)]
    return pd.concat(samples[:3]), samples[3:]


@cache
def model_of(name: str) -> cytorule.populations.PopulationModel:
    return cytorule.populations.fit(data=split(name)[0], label="label", group="sample").model


def named(model: object, sample: pd.DataFrame, **options: object) -> np.ndarray:
    return cytorule.populations.apply(model, sample.select_dtypes("number"), **options).files[0].population


def macro_f1(labels: pd.Series, found: np.ndarray) -> float:
    """Return the mean F1 over the populations that the sample has, without `ungated`."""
    pairs = [(labels.to_numpy() == name, found == name) for name in set(labels) - {"ungated"}]
    return float(np.mean([2 * np.sum(true & ours) / (true.sum() + ours.sum()) for true, ours in pairs]))


def share_error(labels: pd.Series, found: np.ndarray) -> float:
    return float(
        np.mean([100 * abs(np.mean(labels == name) - np.mean(found == name)) for name in set(labels)])
    )


@cache
def plain(name: str) -> list[np.ndarray]:
    return [named(model_of(name), sample) for sample in split(name)[1]]


def peers(name: str) -> Iterator[tuple[str, list[np.ndarray]]]:
    """Yield each peer's answers. They get the values on our scales, which suits LDA better than raw ones."""
    from lightgbm import LGBMClassifier
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

    train, tests = split(name)
    scaled = [model_of(name).preprocessing.apply(cytorule.read(cells)) for cells in (train, *tests)]
    # With its default of no penalty, LightGBM diverges on classes of a few cells.
    for title, peer in (
        ("LDA", LinearDiscriminantAnalysis()),
        ("LightGBM", LGBMClassifier(reg_lambda=1, verbose=-1)),
    ):
        peer.fit(scaled[0], train.label)
        yield title, [peer.predict(values) for values in scaled[1:]]


def sets() -> None:
    """Macro F1 on the test samples beside LDA and LightGBM, and at HIPC's new sites."""
    means: dict[str, list[float]] = {}
    for name in SETS:
        train, tests = split(name)
        for title, answers in (("cytorule", plain(name)), *peers(name)):
            scores = np.array(
                [macro_f1(test.label, found) for test, found in zip(tests, answers, strict=True)]
            )
            means.setdefault(title, []).append(scores.mean())
            print(f"{name} {title}: {scores.mean():.3f}", scores.round(2), flush=True)
            if name == "hipc_tcell":
                new = np.array([test.site.iloc[0] not in set(train.site) for test in tests])
                errors = np.array(
                    [share_error(test.label, each) for test, each in zip(tests, answers, strict=True)]
                )
                print(
                    f"  new sites: F1 {scores[new].mean():.3f}, shares off by {errors[new].mean():.2f} points"
                )
    print("mean", {title: round(float(np.mean(scores)), 3) for title, scores in means.items()})


def changed(sample: pd.DataFrame, rng: np.random.Generator) -> Iterator[tuple[str, pd.DataFrame]]:
    channels = sample.select_dtypes("number").columns
    gains = 2.0 ** rng.uniform(-1, 1, len(channels))
    yield (
        "gains",
        sample.assign(**{name: sample[name] * gain for name, gain in zip(channels, gains, strict=True)}),
    )
    sizes = sample.label[sample.label != "ungated"].value_counts()
    yield "largest removed", sample[sample.label != sizes.index[0]]
    small = sample[sample.label == sizes[sizes >= 20].index[-1]]
    yield "small one tenfold", pd.concat([sample, *[small] * 9])


def robustness() -> None:
    """The macro F1 lost to random gains of up to twofold, and to changes of composition."""
    for name in SETS:
        rng, losses = np.random.default_rng(0), {}
        for test, before in zip(split(name)[1], plain(name), strict=True):
            answers = pd.Series(before, test.index)
            for change, cells in changed(test, rng):
                # Composition changes F1 by itself, so the comparison is with the earlier answers for the same cells.
                loss = macro_f1(cells.label, answers[cells.index].to_numpy())
                losses.setdefault(change, []).append(
                    loss - macro_f1(cells.label, named(model_of(name), cells))
                )
        print(name, {change: round(float(np.mean(each)), 3) for change, each in losses.items()}, flush=True)


def donor(rng: np.random.Generator, spread: float, *, follow: bool, gain: float = 0.0) -> pd.DataFrame:
    """Return a donor whose three markers are brighter or dimmer by `spread`, gated by thresholds on each.

    The thresholds `follow` the donor's brightness, or stay put. They always follow the instrument's `gain`.
    """
    positive = rng.random((4000, 3)) < rng.uniform(0.3, 0.7, 3)
    typical = 2 + 2.2 * positive + 0.6 * rng.standard_normal(positive.shape)
    own = typical + spread * rng.standard_normal(3)
    above = (typical if follow else own) > [3.1, 3.1, 4.0]
    labels = np.where(
        above[:, 0], np.where(above[:, 2], "A bright", "A dim"), np.where(above[:, 1], "B", "C")
    )
    values = 100 * np.sinh(own) * 2.0 ** rng.uniform(-gain, gain, 3)
    return pd.DataFrame(values, columns=["CD3", "CD19", "CD38"]).assign(label=labels)


def donors(studies: int = 3) -> None:
    """Simulated donors who differ in brightness: macro F1 with and without adapting."""
    for spread, follow in ((0.1, False), (0.3, False), (0.3, True)):
        scores = []
        for seed in range(studies):
            rng = np.random.default_rng(seed)
            model = cytorule.populations.fit(
                data=[donor(rng, spread, follow=follow) for _ in range(3)], label="label"
            ).model
            for _ in range(6):
                tests = donor(rng, spread, follow=follow), donor(rng, spread, follow=follow, gain=1)
                scores.append(
                    [
                        macro_f1(t.label, named(model, t, adapt=adapt))
                        for t in tests
                        for adapt in (True, False)
                    ]
                )
        print(
            f"brightness SD {spread}, gates {'follow' if follow else 'stay'}: adapted, not, and both with gains",
            np.mean(scores, axis=0).round(3),
            flush=True,
        )


def withheld() -> None:
    """A population that training lacks: its share left unassigned, and more. Least, mean and most over six seeds."""
    cases = {
        "multicentre_cytof": ("B cells", "Monocytes", "CD8 T cells"),
        "mouse_spleen": ("Neutrophils", "T cells"),
        "gvhd": ("pop1",),
    }
    for name, populations in cases.items():
        for population in populations:
            runs = pd.DataFrame([without_in_training(name, population, seed) for seed in range(6)])
            print(
                f"{name} without {population}",
                runs.agg(["min", "mean", "max"]).round(3),
                sep="\n",
                flush=True,
            )


def without_in_training(name: str, population: str, seed: int) -> dict[str, float]:
    """Return what becomes of a withheld population in three new samples."""
    train, tests = split(name)
    known, cells = train[train.label != population], pd.concat(tests[:3])
    model = cytorule.populations.fit(data=known, label="label", method="lda", seed=seed).model
    result = cytorule.populations.apply(model, cells)
    without = cytorule.populations.apply(model, cells[cells.label != population]).samples
    found, own = result.files[0].population, (cells.label == population).to_numpy()
    pairs = zip(result.samples, without, strict=True)
    return {
        "unassigned": np.mean(found[own] == "unassigned"),
        "ungated": np.mean(found[own] == "ungated"),
        "others unassigned": np.mean(found[~own] == "unassigned"),
        "samples flagged": np.mean([each.is_flagged for each in result.samples]),
        "clarity lost": np.mean([b.clarity.score - a.clarity.score for a, b in pairs]),
    }


def review() -> None:
    """Spearman's correlation between a sample's place in the list for review and its true macro F1."""
    for name in SETS:
        tests = split(name)[1]
        result = cytorule.populations.apply(model_of(name), pd.concat(tests))
        places = {sample.name: place for place, sample in enumerate(result.review)}
        truth = [macro_f1(test.label, found) for test, found in zip(tests, plain(name), strict=True)]
        correlation = spearmanr([places[test["sample"].iloc[0]] for test in tests], truth).statistic
        print(f"{name}: {correlation:.2f} over {len(tests)} samples", flush=True)


def tissues() -> None:
    """From a workspace whose samples differ in trees and panels to a table."""
    folder = DATA / "cells" / "flowjo_tissues"
    files = sorted(folder.glob("*.fcs"))
    fit = cytorule.populations.fit(data=files, gates=folder / "gating.wsp")
    table = cytorule.populations.apply(fit.model, files).frequencies
    print(fit.headline(), f"The table has {len(table.rows)} rows and {len(table.headings)} columns.")


def mixtures(count: int = 20, events: int = 3000) -> None:
    """Three species: trained on the _1 tubes, with mixtures of the _2 tubes."""
    folder, rng = DATA / "cells" / "pure_tubes", np.random.default_rng(0)
    model = cytorule.populations.fit(classes={name: folder / f"{name}_1.fcs" for name in SPECIES}).model
    tubes = [cytorule.read(folder / f"{name}_2.fcs") for name in SPECIES]
    counted, corrected, covered = [], [], []
    for _ in range(count):
        sizes = rng.multinomial(events, rng.dirichlet([1, 1, 1]))
        parts = [rng.permutation(tube.values)[:size] for tube, size in zip(tubes, sizes, strict=True)]
        (sample,) = cytorule.populations.apply(model, tubes[0].holding(np.concatenate(parts))).samples
        for share, plain_count, estimate in zip(
            sizes / events, sample.frequencies.populations, sample.corrected, strict=True
        ):
            counted.append(100 * abs(plain_count.of_all - share))
            corrected.append(100 * abs(estimate.share - share))
            covered.append(estimate.lower <= share <= estimate.upper)
    for title, errors in (("counted", counted), ("corrected", corrected)):
        print(f"{title}: off by {np.mean(errors):.1f} points on average, {np.max(errors):.1f} at most")
    print(f"intervals cover {np.mean(covered):.0%}")


if __name__ == "__main__":
    everything = (sets, robustness, donors, withheld, review, tissues, mixtures)
    for function in everything:
        if function.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            print(f"\n{function.__doc__}")
            function()
