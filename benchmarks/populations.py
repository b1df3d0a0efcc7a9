"""`populations fit` and `apply` beside scripts of FlowIO with LightGBM or CatBoost, through each interface.

cytorule's times include alignment, validation, unassigned cells, medians and checks, but no report. The scripts
align nothing. Everything runs on two threads.
"""

import json
import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from harness import CYTORULE, Row, best, process, threads
from populations_study import COFACTOR, Study
from sklearn.metrics import f1_score

import cytorule
from cytorule.estimators import PopulationClassifier

SCRIPT = Path(__file__).parent / "peers" / "booster_populations.py"
SMALL, LARGE_TRAINING, LARGE = 8_000, 100_000, 400_000
TRAINING = range(3)  # the numbers of the labelled samples; later ones are new
INTERFACES = ("whole process", "function", "`PopulationClassifier`")

# Of five settings of each library, the quickest whose macro F1 on new samples was within 0.01 of cytorule's, or
# else the most accurate, after training on small samples.
LIGHTGBM = {"max_bin": 63, "lambda_l2": 1, "min_child_weight": 1}
CATBOOST = {"border_count": 32, "depth": 4}
SETTINGS = {
    Study(10, 20): {
        "LightGBM": {**LIGHTGBM, "num_iterations": 30, "learning_rate": 0.2, "num_leaves": 8},
        "CatBoost": {**CATBOOST, "iterations": 100, "learning_rate": 0.4},
    },
    Study(30, 40): {
        "LightGBM": {**LIGHTGBM, "num_iterations": 100, "learning_rate": 0.1, "num_leaves": 16},
        "CatBoost": {**CATBOOST, "iterations": 200, "learning_rate": 0.3},
    },
}


@dataclass(frozen=True)
class Peer:
    """A script's seconds without validation, in the order of INTERFACES, and those of its validation."""

    seconds: tuple[float, float, float]
    validation: float

    @classmethod
    def run(cls, *words: object) -> "Peer":
        done = process(sys.executable, SCRIPT, *words)
        own = json.loads(done.output)
        validation = own["validation"]
        return cls((done.seconds - validation, own["work"] - validation, own["library"]), validation)


def rows() -> Iterator[Row]:
    with threads(2):
        for study in SETTINGS:
            with TemporaryDirectory() as name:
                yield from fitting(study, Path(name), LARGE_TRAINING)
                yield from fitting(study, Path(name), SMALL)
                yield from applying(study, Path(name))


def command(*words: object) -> float:
    return process(CYTORULE, "populations", *words, "--no-report", "--json").seconds


def arrays(study: Study, numbers: range, events: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return some samples' scaled events, their labels, and the number of each one's sample."""
    raw, labels = (
        np.concatenate(part) for part in zip(*(study.sample(n, events) for n in numbers), strict=True)
    )
    return np.arcsinh(raw / COFACTOR), labels, np.repeat(numbers, events)


def row(work: str, ours: float, peers: dict[str, float], times: int, note: str) -> Row:
    return Row(work, ours, peers, target=f"{times}×", met=min(peers.values()) >= times * ours, note=note)


def agreement(study: Study, folder: Path, libraries: list[str]) -> str:
    """Return the macro F1 of the saved models on three new small samples, and the libraries' settings."""
    new = range(3, 6)
    files, truth = study.write(folder, new, SMALL, labelled=False), arrays(study, new, SMALL)[1].astype(str)
    named = {
        "cytorule": [each.population for each in cytorule.populations.apply(folder / "ours", files).files]
    }
    with TemporaryDirectory() as out:
        for name in libraries:
            Peer.run("apply", name, folder / name, out, *files)
            copies = [cytorule.read(Path(out, file.name)) for file in files]
            named[f"{name} {SETTINGS[study][name]}"] = [copy.values[:, -1].astype(int) for copy in copies]
    scores = {
        name: f1_score(truth, np.concatenate(own).astype(str), labels=np.unique(truth), average="macro")
        for name, own in named.items()
    }
    return "macro F1: " + "; ".join(f"{score:.3f} for {name}" for name, score in scores.items())


def fitting(study: Study, folder: Path, events: int) -> Iterator[Row]:
    """On large samples the libraries would take minutes, so only the faster is run. With many populations it
    does not validate either.
    """
    files, small = study.write(folder, TRAINING, events, labelled=True), events == SMALL
    libraries = ["LightGBM", "CatBoost"] if small else ["LightGBM"]
    validates = small or study.populations <= 10
    peers = {
        name: Peer.run("fit", name, json.dumps(SETTINGS[study][name]), folder / name, validates, *files)
        for name in libraries
    }
    # A small fit first compiles whatever needs it.
    cytorule.populations.fit(data=study.write(folder, range(2), 500, labelled=True), label="label")
    X, y, groups = arrays(study, TRAINING, events)
    ours = (
        command("fit", "--data", *files, "--label", "label", "--out", folder / "ours"),
        best(lambda: cytorule.populations.fit(data=files, label="label"), warm=False),
        best(lambda: PopulationClassifier().fit(X, y, groups), warm=False),
    )
    for place, interface in enumerate(INTERFACES):
        alone = min(peer.seconds[place] for peer in peers.values()) / ours[place]
        note = (
            f"the peers also leave each sample out; {alone:.1f}× without that"
            if validates
            else "the peer does not validate"
        )
        yield row(
            f"`populations fit`, {study.populations} populations, 3 × {events:,} × {study.channels}, {interface}",
            ours[place],
            {name: peer.seconds[place] + peer.validation for name, peer in peers.items()},
            2,
            note if place else f"{note}; {agreement(study, folder, libraries)}",
        )


def applying(study: Study, folder: Path) -> Iterator[Row]:
    """All learn from the small samples. cytorule is given its slowest classifier, which it picks for large ones."""
    training = study.write(folder, TRAINING, SMALL, labelled=True)
    fit = cytorule.populations.fit(data=training, label="label", method="flexible")
    fit.write(folder / "ours", report=False)
    estimator = PopulationClassifier(method="flexible").fit(*arrays(study, TRAINING, SMALL))
    note = agreement(study, folder, ["CatBoost"])
    for count, events in ((3, SMALL), (40, SMALL), (3, LARGE)):
        numbers, out = range(3, 3 + count), folder / "out"
        files = study.write(folder, numbers, events, labelled=False)
        X, _, groups = arrays(study, numbers, events)
        peers = {}
        # LightGBM scores ten to fifty times slower than CatBoost, so it has a chance only on a few small files.
        for name in ("LightGBM", "CatBoost") if count * events < LARGE / 10 else ("CatBoost",):
            with TemporaryDirectory() as copies:
                peers[name] = Peer.run("apply", name, folder / name, copies, *files)
        whole = command("apply", folder / "ours", *files, "--out", out)
        shutil.rmtree(out)
        function = best(
            partial(cytorule.populations.apply, folder / "ours", files, out=out), seconds=1e-9, warm=False
        )
        shutil.rmtree(out)
        ours = whole, function, best(partial(estimator.predict, X, groups), warm=False)
        for place, interface in enumerate(INTERFACES):
            size = f"{count} × {events:,} × {study.channels}"
            seconds = {name: peer.seconds[place] for name, peer in peers.items()}
            yield row(
                f"`populations apply`, {study.populations} populations, {size}, {interface}",
                ours[place],
                seconds,
                3,
                note,
            )
            note = ""
