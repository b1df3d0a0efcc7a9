"""How the cells are divided, and which methods are tried."""

import numpy as np
import pytest
from cells.gaussian_cells import fit, frame
from scipy import stats

from cytorule import CytoruleError
from cytorule.cells.methods.fitter import Fitted, Fitter
from cytorule.cells.targets import make_target
from cytorule.cells.training import learn_without_testing
from cytorule.labelled.events import Events


def test_cells_that_set_the_cutoff_are_never_fitted_and_no_fold_sees_its_own(monkeypatch):
    cells, seen, original = frame({"good": 200, "bad": 400}, [3, 0]), [], Fitter.fit

    def spy(self, method, events, streamed=None):
        seen.append(set(events.values[:, 0]))
        return original(self, method, events, streamed)

    monkeypatch.setattr(Fitter, "fit", spy)
    learnt = fit(cells, method="auto", max_leak=0.05).learnt
    assert len(learnt.reserved) == 260
    assert not learnt.reserved.chose_scales.any()
    assert not set(learnt.reserved.values[:, 0]) & set.union(*seen)
    for fold in range(learnt.folds.count):
        own = set(learnt.training.values[learnt.folds.of_event == fold, 0])
        assert sum(not own & fitted for fitted in seen) == len(learnt.trials)


@pytest.mark.parametrize(("cells", "tried"), [(150, False), (350, True)])
def test_auto_tries_the_flexible_method_only_with_enough_cells(cells, tried):
    assert ("flexible" in fit(frame({"good": cells, "bad": cells}, [3, 0]), method="auto").tried) == tried


class Memoriser:
    """Scores a cell by its one value, but gives any unwanted cell that it was fitted to the lowest score."""

    def __init__(self, events):
        self.seen = events.values[events.labels == 0, 0]

    def score(self, values):
        return np.where(np.isin(values[:, 0], self.seen), -1.0, values[:, 0])


@pytest.mark.parametrize(("cells", "limit"), [(100, 0.05), (400, 0.05), (940, 0.01)])
def test_a_rule_that_overfits_misses_the_limit_exactly_as_often_as_allowed(cells, limit, monkeypatch):
    """Unwanted values are uniform, so the true leak is 1 less the cutoff."""
    monkeypatch.setattr(Fitter, "fit", lambda self, method, events: Fitted(Memoriser(events), 0.0))
    rng, labels, runs = np.random.default_rng(0), np.repeat([0, 1], [cells, 10]), 2000
    fitter, missed = Fitter(make_target(("bad", "good"), np.array([False, True]), max_leak=limit)), 0
    for _ in range(runs):
        events = Events.from_arrays(rng.random((len(labels), 1)), labels, ("bad", "good"))
        missed += 1 - learn_without_testing(events, "lda", fitter)[2].cutoff > limit
    assert stats.binomtest(missed, runs, 0.05).pvalue > 0.01


def test_rectangles_are_refused_with_any_method_but_gates():
    with pytest.raises(CytoruleError, match="goes with") as refusal:
        fit(frame({"good": 50, "bad": 50}, [3, 0]), rectangles=True)
    assert refusal.value.parameter == "rectangles"
