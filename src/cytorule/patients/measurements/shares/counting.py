"""Learn each tube's atlas from a study's files, and then read them again to count their cells in it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import structs

from cytorule import parallel
from cytorule.arrays import Floats
from cytorule.data.cohort import Cohort
from cytorule.data.sample import Sample
from cytorule.io.events import read
from cytorule.patients.measurements.features import SHARE_KINDS
from cytorule.patients.measurements.files import Reading
from cytorule.patients.measurements.shares.learning import learn_atlas
from cytorule.patients.measurements.shares.pool import Pool
from cytorule.patients.measurements.summaries import count_shares
from cytorule.patients.model import Tube


def with_shares(
    cohort: Cohort,
    tubes: Sequence[Tube],
    kinds: tuple[str, ...],
    readings: list[list[Reading]],
    rows: Sequence[int],
    *,
    headers: Mapping[Path, Sample],
    client: Any = None,
) -> tuple[tuple[Tube, ...], list[list[Reading]]]:
    """Return the tubes with their atlases, and the readings with their shares, if `kinds` asks for any.

    Only the samples at `rows` are learnt from and counted. `readings` are all samples by tubes.
    """
    if not set(kinds) & set(SHARE_KINDS):
        return tuple(tubes), readings

    def with_atlas(index: int) -> Tube:
        summaries = [readings[row][index].summary for row in rows]
        pool = Pool.of([summary.cells for summary in summaries])
        events = [summary.events for summary in summaries]
        atlas = learn_atlas(pool.cells, tubes[index].markers, kinds, events=events, tubes=len(tubes))
        return structs.replace(tubes[index], atlas=atlas)

    learnt = parallel.run(with_atlas, range(len(tubes)), label="Finding populations")
    places = [(row, index) for row in rows for index in range(len(tubes))]
    items = []
    for row, index in places:
        path, parent = (
            cohort.files[cohort.roster.samples[row], tubes[index].name],
            readings[row][index].parent,
        )
        tube = structs.replace(learnt[index], parent=parent)
        items.append((headers.get(path, path), tube))
    counted = [list(row) for row in readings]
    for (row, index), shares in zip(
        places, parallel.run(_count_file, items, client=client, label="Counting cells"), strict=True
    ):
        reading, atlas = readings[row][index], learnt[index].atlas
        assert atlas is not None
        values = np.append(reading.summary.values, atlas.logits(shares))
        counted[row][index] = replace(reading, summary=replace(reading.summary, values=values))
    return tuple(learnt), counted


def _count_file(item: tuple[Sample | Path, Tube]) -> Floats:
    source, tube = item
    return count_shares(read(source, dataset=tube.preprocessing.dataset), tube)
