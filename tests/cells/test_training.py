"""How the cells are divided, and which methods are tried."""

import pytest
from cells.gaussian_cells import fit, frame

from cytorule.cells.methods.fitter import Fitter


def test_cells_that_set_the_cutoff_are_never_fitted_and_no_fold_sees_its_own(monkeypatch):
    cells, seen, original = frame({"good": 200, "bad": 400}, [3, 0]), [], Fitter.fit

    def spy(self, method, events, streamed=None):
        seen.append(set(events.values[:, 0]))
        return original(self, method, events, streamed)

    monkeypatch.setattr(Fitter, "fit", spy)
    learnt = fit(cells, method="auto", max_leak=0.05).learnt
    assert len(learnt.reserved) == 200
    assert not learnt.reserved.chose_scales.any()
    assert not set(learnt.reserved.values[:, 0]) & set.union(*seen)
    for fold in range(learnt.folds.count):
        own = set(learnt.training.values[learnt.folds.of_event == fold, 0])
        assert sum(not own & fitted for fitted in seen) == len(learnt.trials)


@pytest.mark.parametrize(("cells", "tried"), [(150, False), (350, True)])
def test_auto_tries_the_flexible_method_only_with_enough_cells(cells, tried):
    assert ("flexible" in fit(frame({"good": cells, "bad": cells}, [3, 0]), method="auto").tried) == tried
