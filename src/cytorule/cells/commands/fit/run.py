"""`cells fit`: from labelled files to a model and an honest account of it."""

import os
from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np
from msgspec.structs import replace

from cytorule.cells.baseline import baseline
from cytorule.cells.commands.fit.held_out import HeldOut, from_folds, with_test_cells
from cytorule.cells.commands.fit.result import CellFit
from cytorule.cells.cutoff import cells_needed
from cytorule.cells.loading import load_cells
from cytorule.cells.methods.fitter import Fitter
from cytorule.cells.methods.gates import GateRule
from cytorule.cells.model import CellModel, Rule
from cytorule.cells.reference import Reference, reference
from cytorule.cells.targets import Costs, Target, make_target, require_share
from cytorule.cells.training import Learnt, learn
from cytorule.errors import CytoruleError
from cytorule.face import option
from cytorule.labelled.source import Source
from cytorule.preprocessing.pipeline import Preprocessing
from cytorule.qc.channel_health import Limits
from cytorule.result import Provenance
from cytorule.wording import percent

# With these methods the folds' rules can differ from the saved one, so it is tested on cells of its own.
# A class with at least this many cells can spare some for that. Gates vary most, and need fewest to fit.
TEST_CELLS_FROM = {"auto": 10_000, "flexible": 10_000, "gates": 500}


def fit(
    *,
    keep: Any,
    classes: Mapping[str, Any] | None = None,
    data: Any = None,
    label: Any = None,
    gates: str | os.PathLike[str] | None = None,
    purge: Any = (),
    parent: str | None = None,
    group: Any = None,
    channels: str | Sequence[str] | None = None,
    compensation: Any = "auto",
    transform: str = "auto",
    dataset: int | None = None,
    clean: str = "auto",
    method: str = "auto",
    max_leak: float | Mapping[str, float] | None = None,
    min_yield: float | None = None,
    min_purity: float | None = None,
    prevalence: float | None = None,
    confidence: float = 0.95,
    priors: Mapping[str, float] | None = None,
    costs: Costs | None = None,
    allow_small: bool = False,
    max_gates: int = 5,
    rectangles: bool = False,
    panel: bool = False,
    seed: int = 0,
) -> CellFit:
    """Return a rule that keeps the wanted cells, with its held-out yield and leak.

    Give the labelled cells in one way: `classes`, `data` with `label`, or `data` with `gates`. Give at most
    one target: `max_leak`, `min_yield`, `min_purity`, or `priors` and `costs`.

    Parameters
    ----------
    keep
        The wanted class, or a list of them.
    classes
        Pure tubes: each class's file or files. A file may also be a Sample, array, data frame or AnnData.
    data
        A file or files that hold several classes.
    label
        The column, the file or the array that holds a label for each event of `data`.
    gates
        A FlowJo workspace or Gating-ML file. With `data` and no `label`, the classes are the gates named in
        `keep` and `purge`, and "other" for the remaining events.
    purge
        Unwanted gates to tell apart from "other", so that each has its own leak.
    parent
        A gate in `gates`. Events outside it are not used, and never kept.
    group
        The column or array that names each event's donor or, for several files, a sheet with the columns
        `file` and `subject`. By default each file is a donor if any class has several; "none" pools them.
    channels
        The channels that the rule may use. By default, every measurement.
    compensation
        "auto" for each file's own spillover matrix, "none", or one matrix for all files, such as a CSV file.
    transform
        "auto" to choose a scale for each channel, "none", or the name of one scale.
    dataset
        Which data set to read from FCS files that hold several, counting from 1.
    clean
        "auto" to leave out debris, doublets and unstable flow where they can be told from cells, or "none".
    method
        "lda", "qda", "logistic", "flexible", "gates", or "auto" for the best of the first four.
    max_leak
        The largest share of each unwanted class to keep, or a share by class ("*" for those not named).
    min_yield
        The smallest share of each wanted class to keep.
    min_purity, prevalence
        The smallest share of kept cells that are wanted, when `prevalence` of all cells are unwanted.
    confidence
        The probability that the target holds for further cells from the same samples.
    priors, costs
        By class: its share of the cells, and the cost of getting it wrong. A cost keyed by (true, called)
        is one entry of a cost matrix.
    allow_small
        Go on when some samples have too few cells for `max_leak` or `min_yield`. They get no guarantee.
    max_gates
        The most gates in a rule of the method "gates".
    rectangles
        With the method "gates", draw only ranges and rectangles, which mean the same on any axes.
    panel
        Drop channels with the rule's own method even if it is "flexible" or "gates", which is slow.
    seed
        For the random draws in fitting and testing. The same seed gives the same rule. It does not change which
        cells set the cutoff.
    """
    source = Source(
        classes=classes,
        data=data,
        label=label,
        gates=gates,
        parent=parent,
        group=group,
        channels=channels,
        compensation=compensation,
        transform=transform,
        dataset=dataset,
        clean=clean,
    )
    target_options: dict[str, Any] = {
        "max_leak": max_leak,
        "min_yield": min_yield,
        "min_purity": min_purity,
        "prevalence": prevalence,
        "confidence": confidence,
        "priors": priors,
        "costs": costs,
        "allow_small": allow_small,
    }
    at_least = _cells_to_hold(max_leak, min_yield, confidence)
    labelled, wanted = load_cells(source, keep=keep, purge=purge, seed=seed, at_least=at_least)
    events = labelled.events
    target = make_target(events.classes, wanted, **target_options)
    fitter = Fitter(target, max_gates, seed, rectangles)
    tested = events.counts() >= TEST_CELLS_FROM.get(method, np.inf)
    learnt = learn(events, method, fitter, streamed=labelled.streamed, tested=tested)
    cross_validated = from_folds(learnt, target)
    rule, columns = _saved_rule(learnt.fitted.rule)
    model = CellModel(
        method=learnt.method,
        classes=events.classes,
        keep=tuple(compress(events.classes, wanted)),
        decision=learnt.decision,
        preprocessing=_narrowed(labelled.preprocessing, columns),
        rule=rule,
        reference=_reference(learnt, target, cross_validated, labelled.limits),
        parent=labelled.parent,
        baseline=baseline(labelled, seed),
        cleanup=labelled.cleaning.saved,
    )
    settings = {
        **labelled.settings,
        "clean": clean,
        "method": method,
        **target_options,
        "max_gates": max_gates,
        "rectangles": rectangles,
        "panel": panel,
    }
    result = CellFit(
        model=model,
        held_out=with_test_cells(cross_validated, learnt, target),
        learnt=learnt,
        channels_offered=labelled.preprocessing.names,
        fitter=fitter,
        panel_requested=panel,
        input_findings=labelled.findings,
        cleaning=labelled.cleaning,
        provenance=Provenance(settings, labelled.inputs, seed),
    )
    _refuse_empty_sort(result)
    return result


def _cells_to_hold(
    max_leak: float | Mapping[str, float] | None, min_yield: float | None, confidence: float
) -> int:
    """Return how many cells of a class and sample the target needs, which can be more than are usually held."""
    limits = max_leak.values() if isinstance(max_leak, Mapping) else [max_leak]
    errors = [require_share(limit, "max_leak") for limit in limits if limit is not None]
    if min_yield is not None:
        errors.append(1 - require_share(min_yield, "min_yield"))
    if not errors:
        return 0
    to_calibrate = cells_needed(min(errors), 1 - require_share(confidence, "confidence"))
    return 2 * to_calibrate  # so that as many again can fit the rule


def _saved_rule(rule: Rule) -> tuple[Rule, list[int]]:
    """Return the rule to save, and the channels that it reads. A sorter's panel need hold only the gates' own."""
    if isinstance(rule, GateRule):
        return rule.narrowed(), rule.channels
    return rule, list(range(rule.width))


def _narrowed(preprocessing: Preprocessing, columns: list[int]) -> Preprocessing:
    channels = enumerate(preprocessing.channels)
    unused = {channel.title: "no gate uses it" for j, channel in channels if j not in columns}
    return replace(preprocessing.take(columns), left_out={**preprocessing.left_out, **unused})


def _reference(learnt: Learnt, target: Target, cross_validated: HeldOut, limits: Limits | None) -> Reference:
    """Describe a class by the saved rule's scores of its reserved cells and, unless it is bounded, the folds' too."""
    training, reserved = learnt.training, learnt.reserved
    rule, columns = _saved_rule(learnt.fitted.rule)
    if limits is not None:
        limits = replace(
            limits, floor=limits.floor[columns], ceiling=limits.ceiling[columns], span=limits.span[columns]
        )
    # Log likelihood ratios mean the same in every fold. Distances from gates compare only about the cutoff.
    fold_scores = cross_validated.scores if learnt.method == "gates" else learnt.trials[learnt.method].scores
    class_has_reserved = (target.bounded & (reserved.counts() > 0))[training.labels]
    fold_scores = np.where(class_has_reserved, np.nan, fold_scores)  # `reference` ignores a score of NaN
    return reference(
        np.concatenate([training.values, reserved.values]).take(columns, axis=1),
        np.concatenate([training.labels, reserved.labels]),
        np.concatenate([fold_scores, learnt.fitted.rule.score(reserved.values)]),
        wanted=target.wanted,
        cutoff=learnt.decision.cutoff,
        score=rule.score,
        samples=np.concatenate([training.groups, reserved.groups]),
        limits=limits,
    )


def _refuse_empty_sort(result: CellFit) -> None:
    """A leak limit is no achievement if it is met by keeping nothing."""
    target = result.target
    if target.max_leak is not None and not result.kept_in_training[target.wanted].any():
        raise CytoruleError(
            f"At a leak of {percent(target.max_leak.min())} the {result.model.method} rule keeps none of the "
            "wanted cells, because unwanted cells score as high, and more cells would not help. "
            f"Add markers, try another {option('method')}, or allow more leak.",
            code="target_out_of_reach",
            parameter="max_leak",
        )
