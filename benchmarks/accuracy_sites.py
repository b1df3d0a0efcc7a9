"""Calls at a second site, and the plans of studies: `accuracy_sites.py [table] [sheet] [aml] [melanoma] [plan]`."""

import sys
import tempfile
from collections import defaultdict
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
from harness import DATA
from msgspec import structs

from cytorule import patients
from cytorule.io.sheets.reader import read_cohort
from cytorule.patients import rules
from cytorule.patients.commands.predict.from_table import check_table

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from sites import CHANNELS, DISEASES, Subjects, accuracy, is_stopped, trained, wrong_and_unflagged

MIXES = ((15, 15), (30, 0), (0, 30), (27, 3))  # controls and cases
HARMLESS, HARMFUL = 0.05, 0.25  # shares of the calls that a shift changes


def unchecked(model):
    """Return a model whose envelope is so wide that no sample or cohort seems shifted."""
    envelope = structs.replace(model.envelope, spreads=1e9 * model.envelope.spreads)
    home = structs.replace(model.home, level_spreads=1e9 * model.home.level_spreads)
    return structs.replace(model, envelope=envelope, home=home)


def gains(rng, count):
    return np.exp(rng.uniform(np.log(0.6), np.log(1.8), count))


def simulated(form, studies):
    """Each study trains on 20 + 20, and has a site for each mix. Every second site changes one channel only."""
    for seed, disease in enumerate(DISEASES):
        found, rng = defaultdict(list), np.random.default_rng(seed)
        with tempfile.TemporaryDirectory() as folder:

            def given(subjects):
                return getattr(subjects, form)(Path(folder))

            for study in range(studies):
                model = trained(given(Subjects.draw(disease, 20, 20, rng)))
                for number, mix in enumerate(MIXES):
                    site = gains(rng, len(CHANNELS))
                    if (study + number) % 2:
                        site = np.where(np.arange(len(site)) == rng.integers(len(site)), site, 1)
                    new = Subjects.draw(disease, *mix, rng)
                    home = patients.predict(model, given(new))
                    away = patients.predict(model, given(new.at(site)))
                    here, there = (
                        patients.predict(unchecked(model), given(each)) for each in (new, new.at(site))
                    )
                    changed = np.mean(
                        [a.call != b.call for a, b in zip(here.calls, there.calls, strict=True)]
                    )
                    # One class alone would hide the harm to the other.
                    if changed <= HARMLESS and mix[0] == mix[1]:
                        found["harmless stopped"].append(is_stopped(away))
                    if changed >= HARMFUL:
                        found["harmful stopped"].append(is_stopped(away))
                    two = Subjects.draw(disease, 1, 1, rng).at(site)
                    local = patients.calibrate(
                        model, given(Subjects.draw(disease, 10, 0, rng).at(site))
                    ).model
                    calibrated = patients.predict(local, given(new.at(site)))
                    found["accuracy unchecked"].append(accuracy(there))
                    found["unshifted stopped"].append(is_stopped(home))
                    found["wrong and unflagged"].append(wrong_and_unflagged(away))
                    found["of two samples"].append(wrong_and_unflagged(patients.predict(model, given(two))))
                    found["withheld"].append(np.mean([call.call is None for call in away.calls]))
                    found["accuracy at home"].append(accuracy(here))
                    found["calibrated"].append(accuracy(calibrated))
                    found["calibrated stopped"].append(is_stopped(calibrated))
                    again = patients.predict(local, given(new.at(site * site[::-1])))
                    found["moved again, wrong and unflagged"].append(wrong_and_unflagged(again))
        figures = (
            f"| {name} {np.mean(values):.1%} ({len(values)})" for name, values in sorted(found.items())
        )
        print(form, disease, *figures, flush=True)


def aml(sites=10):
    """A gain multiplies the linear forward scatter, and shifts the means of the other channels, of four decades."""
    model = trained(DATA / "patients/aml/train_98.csv", "aml")
    test, rng = read_cohort(DATA / "patients/aml/test_98.csv"), np.random.default_rng(0)
    _, markers, statistics = np.array([name.split("_") for name in test.names]).T
    for site in range(sites + 1):
        by_marker = dict(zip(np.unique(markers), gains(rng, len(set(markers))), strict=True))
        gain = np.array([by_marker[marker] if site else 1 for marker in markers])
        values = np.where(
            markers == "FSC", test.values * gain, test.values + (statistics == "mean") * np.log10(gain) / 4
        )
        result = patients.predict(model, replace(test, values=values))
        raw = accuracy(patients.predict(unchecked(model), replace(test, values=values)))
        print(
            f"AML site {site}: unchecked {raw:.1%}, right {accuracy(result):.1%}, stopped {is_stopped(result)}"
        )


def melanoma():
    """Train on each batch, and calibrate on every three of the other's healthy samples in turn."""
    cohort = read_cohort(DATA / "patients/melanoma_pd1/sheet.csv")
    labels, batches = np.array(cohort.roster.labels), np.array(cohort.roster.batches)

    def part(rows):
        roster = cohort.roster.take(list(rows))
        files = {key: path for key, path in cohort.files.items() if key[0] in roster.samples}
        return replace(cohort, roster=roster, files=files)

    def counts(model, rows):
        result = patients.predict(model, part(rows))
        return result.validation.confusion()

    for batch in np.unique(batches):
        model, others = (
            trained(part(np.flatnonzero(batches == batch)), "melanoma"),
            np.flatnonzero(batches != batch),
        )
        print(f"Trained on {batch}; healthy and melanoma by (called healthy, melanoma, withheld)")
        print("  as it is:", counts(model, others).tolist())
        total = sum(
            counts(patients.calibrate(model, part(three)).model, np.setdiff1d(others, three))
            for three in combinations(others[labels[others] == "healthy"], 3)
        )
        wrong = (total[0, 1] + total[1, 0]) / total[:, :2].sum()
        print(f"  calibrated: {total.tolist()}, {wrong:.1%} of calls wrong", flush=True)


def plan(pilots=10):
    """Ask small cohorts how many subjects an accuracy takes, and then train on so many new ones."""
    rng = np.random.default_rng(0)
    for each_class in (12, 30):
        shortfalls, covered = [], []
        for disease in DISEASES:
            test = Subjects.draw(disease, 300, 300, rng).table()
            for _ in range(pilots):
                pilot = Subjects.draw(disease, each_class, each_class, rng).table()
                curve = patients.study(pilot, positive="case", criteria=["default"], draws=20).curve
                for answer in map(curve.for_accuracy, (0.8, 0.85, 0.9)):
                    if answer.lowest is not None:
                        half = answer.subjects // 2
                        models = (trained(Subjects.draw(disease, half, half, rng).table()) for _ in range(4))
                        truth = np.mean(
                            [(bare_calls(model, test) == test.roster.labels).mean() for model in models]
                        )
                        shortfalls.append(answer.accuracy - truth)
                        covered.append(truth >= answer.lowest)
        print(
            f"Pilots of {2 * each_class}: {len(covered)} answers, {np.mean(shortfalls):.1%} short on average, "
            f"{np.mean(np.array(shortfalls) > 0.05):.0%} by over 5 points, {np.mean(covered):.0%} above the lower limit"
        )


def bare_calls(model, table):
    """Return the calls of all rows, without the time that their checks and reasons take."""
    scores = rules.scores(model.rule, check_table(model, table).values)
    return np.array(model.classes)[model.decision.calls(scores)]


if __name__ == "__main__":
    parts = {
        "table": lambda: simulated("table", 40),
        "sheet": lambda: simulated("sheet", 10),
        "aml": aml,
        "melanoma": melanoma,
        "plan": plan,
    }
    for name in sys.argv[1:] or parts:
        parts[name]()
