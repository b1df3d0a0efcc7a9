import threading

import numpy as np
import pytest

import cytorule
from cytorule import Cancelled, Progress, parallel


def cells():
    values = np.random.default_rng(0).normal(size=(400, 2))
    return {"a": values[:200], "b": values[200:] + 2}


@pytest.mark.parametrize("threads", ["1", "3"])
def test_each_item_is_announced_in_the_callers_thread(monkeypatch, threads):
    monkeypatch.setenv("CYTORULE_THREADS", threads)
    seen = []
    with cytorule.watching(lambda progress: seen.append((progress, threading.current_thread()))):
        parallel.run(abs, range(5), label="Counting")
    parallel.run(abs, range(5), label="Unwatched")
    assert seen == [(Progress("Counting", done, 5), threading.current_thread()) for done in range(6)]


@pytest.mark.parametrize("threads", ["1", "3"])
def test_cancelling_reaches_the_work_inside_an_item(monkeypatch, threads):
    monkeypatch.setenv("CYTORULE_THREADS", threads)
    cancel, started = threading.Event(), []

    def block(number):
        started.append(number)
        cancel.set()

    with cytorule.watching(cancel=cancel), pytest.raises(Cancelled):
        parallel.run(lambda _: parallel.run(block, range(100)), range(100))
    assert set(started) == {0}


def test_a_fit_reports_progress_and_can_be_cancelled():
    steps, cancel = [], threading.Event()
    with cytorule.watching(steps.append, cancel=cancel):
        cytorule.cells.fit(classes=cells(), keep="a", method="lda")
        assert steps[-1].done == steps[-1].total > 1
        cancel.set()
        with pytest.raises(Cancelled):
            cytorule.cells.fit(classes=cells(), keep="a", method="lda")


def test_a_cancelled_apply_writes_nothing(tmp_path, demo):
    cancel = threading.Event()
    files = [demo.folder / "cells" / name for name in ("mixed.fcs", "marrow.fcs")]

    def cancel_after_the_first_copy(progress):
        if (progress.step, progress.done) == ("Applying", 1):
            cancel.set()

    with cytorule.watching(cancel_after_the_first_copy, cancel=cancel), pytest.raises(Cancelled):
        cytorule.cells.apply(demo.folder / "rule", files, out=tmp_path / "sorted")
    assert list(tmp_path.iterdir()) == []
