"""Name the populations of a study, and judge each by the folds that never saw the samples they are tested on."""

from collections.abc import Sequence

import numpy as np

from cytorule import parallel
from cytorule.errors import CytoruleError
from cytorule.findings import Finding
from cytorule.io.events import read
from cytorule.patients.explanation.account import Explanation, MarkerShift, PopulationAccount, file_names
from cytorule.patients.explanation.gate_files import gate_file
from cytorule.patients.explanation.phenotype import name_of, other_markers
from cytorule.patients.explanation.search import SAME_CELLS, Found, Search, Shifted
from cytorule.patients.explanation.tube_cells import TubeCells
from cytorule.patients.labels import Labels, Split
from cytorule.patients.measurements.measure import Measurements
from cytorule.patients.model import NamedPopulation
from cytorule.patients.validation.comparisons import adjusted_scores, auc_within
from cytorule.patients.validation.intervals import Estimate, auc_estimate

LEAST_FOUND = 0.5  # the share of the folds that must find a population for it to be named
MOST_FOLDS = 20  # of the cross-validation's; more would change how often a population is found by little
MOST_SHIFTS = 4


def explain(
    data: Measurements, labels: Labels, splits: Sequence[Split], *, signal: bool, seed: int
) -> Explanation:
    """Return what tells the classes apart. Without `signal` nothing does, and nothing is named."""
    tubes = TubeCells.of(data) if signal else []
    if not tubes:
        return Explanation(labels, data.roster)
    search, splits = Search(tubes, data.values, labels), splits[:MOST_FOLDS]
    limit = search.t_limit(seed)
    candidates = [found for found in search.populations(np.arange(len(labels))) if found.t > limit]
    by_fold = []
    if candidates:
        by_fold = parallel.run(
            search.populations, [split.train for split in splits], label="Checking populations"
        )

    populations: list[PopulationAccount] = []
    notes: list[Finding] = []
    claims = set()  # a later gate that makes the same one is another slice of the same cells
    for candidate in candidates:
        name = name_of(candidate.cells, candidate.gate)
        claim = (candidate.cells.index, candidate.of_class, candidate.sign, name)
        matches = [next(filter(candidate.is_like, own), None) for own in by_fold]
        found_in = float(np.mean([match is not None for match in matches]))
        if found_in >= LEAST_FOUND and claim not in claims:
            claims.add(claim)
            saved = _saved(candidate, name, taken=[each.saved.name for each in populations])
            account = PopulationAccount(
                saved=saved,
                cells=candidate.cells,
                of_class=candidate.of_class,
                also=tuple(other_markers(candidate.cells, candidate.gate)),
                shares=candidate.cells.atlas.shares(data.values[:, candidate.column]),
                found_in=found_in,
                auc=_held_out_auc(search, candidate.of_class, splits, matches),
                files=_gate_files(data, candidate, saved.name, len(populations) + 1, notes),
            )
            populations.append(account)
    shifts = [_shift(each, labels) for each in search.shifted_channels()[:MOST_SHIFTS] if each.t > limit]
    return Explanation(labels, data.roster, tuple(populations), tuple(shifts), tuple(notes), searched=True)


def _saved(found: Found, base: str, taken: Sequence[str]) -> NamedPopulation:
    cells, name = found.cells, base
    for number in range(2, len(taken) + 2):
        name = f"{base} ({number})" if name in taken else name
    alike = cells.columns[cells.overlaps(found.gate) >= SAME_CELLS]
    return NamedPopulation(name, cells.index, found.gate, found.column, alike)


def _held_out_auc(
    search: Search, of_class: int, splits: Sequence[Split], matches: Sequence[Found | None]
) -> Estimate:
    """Return the AUC when each fold scores its test samples with its own gate for the population.

    Gates differ, so a score is the distance from half-way between the training classes, in units of their
    difference. A fold that did not find the population scores every sample as half-way.
    """
    labels = search.labels
    target, scores = labels.class_of == of_class, []
    for split, match in zip(splits, matches, strict=True):
        if match is None:
            scores.append(np.zeros(len(split.test)))
            continue
        values = search.values[:, match.column]
        of_rest, of_own = (values[split.train[target[split.train] == side]].mean() for side in (False, True))
        scores.append(
            match.sign * (values[split.test] - (of_own + of_rest) / 2) / (abs(of_own - of_rest) + 1e-9)
        )
    rows = np.concatenate([split.test for split in splits])
    tested = labels.take(rows)
    adjusted = adjusted_scores(np.concatenate(scores)[:, None], tested)[:, 0]
    others, members = labels.against_rest(target).subject_counts().tolist()
    return auc_estimate(auc_within(adjusted, target[rows], tested.strata), members, others)


def _gate_files(
    data: Measurements, found: Found, name: str, number: int, notes: list[Finding]
) -> dict[str, bytes]:
    """Return the files by name, drawn on the sample that has most of the cells. A failure is added to `notes`."""
    tube, row = found.cells.tube, int(data.values[:, found.column].argmax())
    path = data.readings[row][found.cells.index].file
    assert path is not None
    sample, files = read(path, dataset=tube.preprocessing.dataset), {}
    for to, file_name in file_names(number).items():
        try:
            files[file_name] = gate_file(tube, found.gate, name, sample, to)
        except CytoruleError as error:
            notes.append(Finding(error.code, "note", f"There is no {file_name} for {name}. {error}"))
    return files


def _shift(shifted: Shifted, labels: Labels) -> MarkerShift:
    cells, channel = shifted.cells, shifted.channel
    is_own = labels.class_of[cells.pool.sample_of] == shifted.of_class
    values = cells.pool.cells[:, channel]
    own, rest = cells.tube.preprocessing.scales[channel].inverse(
        [np.median(values[s]) for s in (is_own, ~is_own)]
    )
    return MarkerShift(cells, channel, shifted.of_class, shifted.sign > 0, float(own), float(rest))
