"""Give a model's tubes the scales and the instrument settings of another site."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from cytorule.data.cohort import Cohort
from cytorule.errors import CytoruleError
from cytorule.face import option
from cytorule.findings import Finding
from cytorule.gating.gate_file import GateFile
from cytorule.io.events import read
from cytorule.patients.measurements.features import in_tube
from cytorule.patients.measurements.files import Reading
from cytorule.patients.model import Tube
from cytorule.patients.sites.anchors import Anchors
from cytorule.patients.sites.gains import Move, find_move
from cytorule.preprocessing.scales import Corrected, Scale, plain
from cytorule.qc.instrument_settings import with_settings_of
from cytorule.wording import listing

FLAT = 1e-9  # the slope of a lost marker's scale, which must still rise


@dataclass(frozen=True)
class ChannelMove:
    """How one channel reads here, and where its bright and its median cells lie, in instrument units."""

    channel: str
    move: Move
    at_home: float
    here: float
    median_at_home: float
    median_here: float

    @property
    def ratio(self) -> float | None:
        """How many times as bright the bright cells are here, if they are above 0 in both places."""
        return self.here / self.at_home if min(self.here, self.at_home) > 0 else None


def plain_tubes(tubes: Sequence[Tube]) -> tuple[Tube, ...]:
    """Return the tubes without the corrections of any earlier calibration."""
    return tuple(
        replace(
            tube,
            preprocessing=replace(tube.preprocessing, scales=tuple(map(plain, tube.preprocessing.scales))),
        )
        for tube in tubes
    )


def with_local_parents(
    tubes: Sequence[Tube], cohort: Cohort, gates: GateFile
) -> tuple[tuple[Tube, ...], list[Finding]]:
    """Return the tubes with their parent gates as they were drawn on the local files, and any warnings on them."""
    redrawn, found = [], []
    for tube in tubes:
        paths = [path for (_, name), path in cohort.files.items() if name == tube.name]
        parent = tube.parent
        if parent and paths:
            samples = [read(path, dataset=tube.preprocessing.dataset) for path in paths]
            _, carried, warnings = gates.adjusted(parent.name, samples)
            found += [*warnings, *gates.warnings([parent.name], samples[0])]
            parent = carried
        redrawn.append(replace(tube, parent=parent))
    return tuple(redrawn), found


def require_fitting_parents(tubes: Sequence[Tube], levels: Anchors, example: Sequence[Reading]) -> None:
    """Refuse if a parent gate may hold other cells, since one of its channels has moved or cannot be compared."""
    ends = np.cumsum([len(tube.markers) for tube in tubes])
    by_tube = np.split(levels.is_clear.reshape(ends[-1], -1).any(axis=1), ends[:-1])
    for tube, reading, has_moved in zip(tubes, example, by_tube, strict=True):
        if tube.parent is None or reading.file is None:
            continue
        sample = read(reading.file, dataset=tube.preprocessing.dataset)
        drawn_on = [weights.argmax() for weights in tube.parent.signals_in(sample).weights.values()]
        measured = tube.preprocessing.columns(sample)
        if moved := np.array(tube.markers)[has_moved & np.isin(measured, drawn_on)].tolist():
            why = "where the local samples differ clearly from training, so it holds other cells here"
            raise _gate_needed(tube.parent.name, moved, why)
        if unknown := [sample.channels[column].name for column in np.setdiff1d(drawn_on, measured)]:
            why = "which the model does not measure, so it cannot tell whether the gate holds the same cells here"
            raise _gate_needed(tube.parent.name, unknown, why)


def _gate_needed(gate: str, channels: Sequence[str], why: str) -> CytoruleError:
    return CytoruleError(
        f"The gate {gate} is drawn on {listing(channels)}, {why}. Draw it on the local files under the same name, and "
        f"give that file as {option('gates')}. If it still fits them, give the original file.",
        code="parent_moved",
        parameter="gates",
        channel=channels[0],
    )


def corrected_tubes(
    tubes: Sequence[Tube], levels: Anchors, example: Sequence[Reading], lost: Sequence[str]
) -> tuple[tuple[Tube, ...], list[ChannelMove]]:
    """Return the tubes and each channel's move. Later files are checked against the settings of the `example`."""
    channels = sum(len(tube.markers) for tube in tubes)
    parts = [part.reshape(channels, -1) for part in (levels.home, levels.here, levels.error)]
    by_channel = zip(*parts, strict=True)
    corrected, moves = [], []
    for tube, reading in zip(tubes, example, strict=True):
        scales: list[Scale] = []
        for marker, scale in zip(tube.markers, map(plain, tube.preprocessing.scales), strict=True):
            home, here, error = next(by_channel)
            if marker in lost:  # every cell is put where the middling one lay in training
                scales.append(Corrected(scale, (0.0, 1.0), (float(home[1]), float(home[1]) + FLAT)))
                continue
            move = find_move(scale, home, here, error)
            scales.append(move.undone(scale, home))
            places = scale.inverse([home[-1], here[-1], home[1], here[1]]).tolist()
            moves.append(ChannelMove(in_tube(marker, tube.name), move, *places))
        assert reading.file is not None
        steps = with_settings_of(read(reading.file, dataset=tube.preprocessing.dataset), tube.preprocessing)
        corrected.append(replace(tube, preprocessing=replace(steps, scales=tuple(scales))))
    return tuple(corrected), moves
