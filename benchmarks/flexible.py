"""The default classifier beside CatBoost, XGBoost and LightGBM: fitting, scoring and `cells apply`."""

import json
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import cells_apply
import numpy as np
import simulated_tubes
from cells_apply import fastest
from cells_fit import cells
from harness import Row, best, threads
from peers import boosters

import cytorule
from cytorule.estimators import CellClassifier
from cytorule.numerics.roc import roc_curve
from cytorule.qc.cleanup.channels import ratio_of

CHANCE_IN_YIELD = 0.005


def rows() -> Iterator[Row]:
    with threads(1):
        yield scoring()
        yield from estimator(2_000)
        yield from estimator(200_000)
    with threads(2):
        yield from applying()


def scoring() -> Row:
    """Each library is given the events in the layout that it scores fastest."""
    (X, y), (new, truth) = cells(30_000), cells(1_000_000, seed=1)
    singles, columns = new.astype(np.float32), np.asfortranarray(new, np.float32)
    rule = CellClassifier("flexible").fit(X, y).rule_
    catboost, xgboost = boosters.catboost().fit(X, y), boosters.xgboost().fit(X, y)
    scorers = {
        "cytorule": lambda: rule.score(new),
        "CatBoost": lambda: catboost.predict(columns, prediction_type="RawFormulaVal", thread_count=1),
        "XGBoost": lambda: xgboost.predict(singles, output_margin=True),
    }
    yields = [roc_curve(score(), truth == 1).true_positive_at(0.01) for score in scorers.values()]
    seconds = {name: best(score, seconds=2, warm=False) for name, score in scorers.items()}
    note = "yields at 1% leak of {:.3f}, {:.3f} and {:.3f}".format(*yields)
    ours = seconds.pop("cytorule")
    is_met = min(seconds.values()) >= 2 * ours and yields[0] >= max(yields) - CHANCE_IN_YIELD
    work = "Scoring with the default cell rule, 1,000,000 × 12"
    return Row(work, ours, seconds, target="2×, at no loss of yield", met=is_met, note=note)


def estimator(count: int) -> Iterator[Row]:
    """Our fit cross-validates four methods to choose one. Each peer fits one model."""
    (X, y), (new, truth) = cells(count), cells(200_000, seed=1)
    models = {"cytorule": CellClassifier(), "XGBoost": boosters.xgboost(), "LightGBM": boosters.lightgbm()}
    models["cytorule"].fit(*cells(1000))  # compiles, if need be
    ours, *theirs = (best(partial(model.fit, X, y), warm=False) for model in models.values())
    curves = [roc_curve(model.predict_proba(new)[:, 1], truth == 1) for model in models.values()]
    note = "yields at 1% leak of {:.3f}, {:.3f} and {:.3f}".format(
        *(c.true_positive_at(0.01) for c in curves)
    )
    peers = dict(zip(list(models)[1:], theirs, strict=True))
    yield Row(f"`CellClassifier().fit`, {count:,} × 12", ours, peers, note=note)


def train_both(folder: Path) -> None:
    """Save the rule that `cells fit` picks by default, and a CatBoost model with the same scales and gates."""
    tubes = simulated_tubes.pure_tubes(folder)
    model = cytorule.cells.fit(classes=tubes, keep="good").model
    assert model.method == "flexible"
    cytorule.save(model, folder / "model.json")
    samples = map(cytorule.read, tubes.values())
    good, bad = (model.preprocessing.apply(sample)[model.parent.members(sample)] for sample in samples)
    wanted = np.repeat([1, 0], [len(good), len(bad)])
    boosters.catboost().fit(np.vstack([good, bad]), wanted).save_model(folder / "catboost.cbm")
    not_debris, single = (gate.region for gate in model.parent.gates)
    cofactors = [scale.cofactor for scale in model.preprocessing.scales[3:]]
    np.savez(folder / "peer.npz", cofactors=cofactors, smallest=not_debris.low[0], ratio=ratio_of(single))


def applying() -> Iterator[Row]:
    with TemporaryDirectory() as name:
        folder = Path(name)
        train_both(folder)
        file = simulated_tubes.write_tube(folder / "large.fcs", 20_000_000, 0.05)
        os.sync()  # or the disk is still busy with the input
        cells_apply.command(folder, folder / "good.fcs", report=True)  # compiles, if need be
        rule = folder / "catboost.cbm", folder / "peer.npz"
        peer = fastest(lambda: cells_apply.peer_command("catboost_apply.py", file, *rule), 3)
        plain = fastest(lambda: cells_apply.command(folder, file), 3)
        reported = fastest(lambda: cells_apply.command(folder, file, report=True), 2)
    assert abs(json.loads(plain.output)["files"][0]["kept"] / int(peer.output) - 1) < 0.02
    work = "`cells apply`, default rule with its clean-up, 20,000,000 × 12, two threads, whole process"
    peers = {"FlowIO + CatBoost": peer.seconds}
    yield Row(
        work,
        plain.seconds,
        peers,
        target="4×, under 500 MB",
        met=peer.seconds >= 4 * plain.seconds and plain.megabytes < 500,
        note=f"{plain.megabytes:.0f} MB against {peer.megabytes:,.0f} MB",
    )
    note = f"{reported.megabytes:.0f} MB; the peer draws nothing"
    yield Row("The same, with its report", reported.seconds, peers, note=note)
