"""Check the claims of Hassan et al. (2015) on its own data: the figures of docs/methods/paper-2015.md."""

import json

import numpy as np
from harness import DATA

import cytorule
from cytorule.io.sheets.reader import read_cohort
from cytorule.numerics.lasso.selection import Candidates
from cytorule.numerics.roc import auc
from cytorule.patients.commands.study.result import MEASURES

AML = DATA / "patients" / "aml"
CRITERIA = ("bee", "cv", "bic", "bee-general", "ebic")  # the paper compares the first three


def table(name):
    cohort = read_cohort(AML / name)
    return cohort.names, cohort.values, np.array(cohort.roster.labels) == "aml"


def published(width):
    names, X, y = table(f"train_{width}.csv")
    _, test_X, test_y = table(f"test_{width}.csv")
    paper = json.loads((AML / "published.json").read_text())[f"train_{width}.csv"]
    candidates = Candidates.fit(X, y)
    for criterion in ("bee", "bee-general", "bic"):
        model = candidates.choose(criterion)
        test = model.scores(test_X)
        chosen = {names[j] for j in np.flatnonzero(model.coefficients)}
        print(
            f"{width} features, {criterion}: log10 λ {model.log10_lambda}, {len(chosen)} features "
            f"(the paper's: {chosen == set(paper['coefficients'])}), intercept {model.intercept:.2f}, "
            f"minimum {model.curve.min():.4f}, training AUC {auc(model.scores(X), y):.4f}, "
            f"test AUC {auc(test, test_y):.4f}, {np.sum((test > 0) != test_y)} test errors"
        )


def noise(runs=200):
    rng = np.random.default_rng(0)
    for n in (16, 180):
        y = np.arange(n) % 2 == 1
        minima = [Candidates.fit(rng.normal(size=(n, 49)), y).choose("bee").curve.min() for _ in range(runs)]
        print(f"Pure noise, {n} samples, 49 features: mean minimum of BEE {np.mean(minima):.3f}")


def difference(first, second):
    """The mean over shares and draws, with the standard error of the paired draws."""
    gaps = (first - second).mean(axis=0)
    return f"{gaps.mean():+.4f} ± {gaps.std(ddof=1) / np.sqrt(len(gaps)):.4f}"


def claims(study):
    ranges = {"10-25%": study.shares <= 0.25, "65-95%": study.shares > 0.6, "95%": study.shares == 0.95}
    print(f"{'':44}", *(f"{name:>11}" for name in CRITERIA))
    for measure, title in MEASURES.items():
        curve = study.curves[measure]
        for name, rows in {**ranges, "all": study.shares > 0}.items():
            print(f"{title:35} {name:8}", *(f"{value:11.4f}" for value in curve[rows].mean(axis=0)))
        three = curve[:, :3]
        lowest, highest = (
            np.bincount(at, minlength=3) for at in (three.argmin(axis=1), three.argmax(axis=1))
        )
        print(f"  of BEE, CV and BIC, lowest at {lowest} shares and highest at {highest}")
    for name, values in (("error", study.errors), ("AUC", study.aucs)):
        for shares in ("10-25%", "65-95%"):
            bee, cv, bic = np.moveaxis(values[ranges[shares], :, :3], 2, 0)
            print(f"{name}, {shares}: BEE − CV {difference(bee, cv)}, BEE − BIC {difference(bee, bic)}")
    print(f"BEE at the end of the grid, by share: {study.curves['at_grid_end'][:, 0].round(2)}")


if __name__ == "__main__":
    studies = {}
    for width in (49, 98):
        published(width)
        studies[width] = cytorule.patients.study(
            AML / f"train_{width}.csv", positive="aml", criteria=CRITERIA
        )
        claims(studies[width])
    for name in ("errors", "aucs"):  # both tables list the same subjects, so the draws are the same
        means, both = (getattr(study, name)[:, :, 0] for study in studies.values())
        print(f"BEE, {name}: means alone − means and SDs {difference(means, both)}")
    noise()
