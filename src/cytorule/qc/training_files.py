"""Which training files may set the limits of channel health, so that a faulty one cannot switch a check off.

A cohort has many files of each class, and its typical files set the limits. A rule for cells may have only one
tube of each class, so its tubes are held against the best of them. New files are then held against the worst
of its classes, since a sorted sample can consist of any one class.
"""

from collections.abc import Sequence

import numpy as np

from cytorule.arrays import Floats, Mask
from cytorule.preprocessing.scales import Linear, Scale
from cytorule.qc.channel_health import CEILING_MARGIN, FLOOR_MARGIN, Fault, Health, Limits, is_piled, spans

SEVERAL = 3  # files or subjects of one class that agree. Two can share one bad run of the instrument.
LACKING = 0.75  # cells that lack a marker commonly put up to this share at the floor
BLANK = 0.9  # a channel with this share of its events in one pile counts next to nothing

# To set a limit, a file must be nearer to the usual file than a new one must be to pass: it has at least these
# shares of the usual number of events, of the usual span, and of the usual share of events off a pile.
TYPICAL_EVENTS = 1 / 10
TYPICAL_SPAN = 1 / 5
TYPICAL_OFF_THE_PILE = 1 / 3


def limits_of_typical_files(
    events: Sequence[int], healths: Sequence[Health], scales: Sequence[Scale], labels: Sequence[str]
) -> Limits:
    """Return the worst signs among a cohort's typical files, given each file's event count and class."""
    counts = np.array(events)
    floors = np.array([health.floor for health in healths])
    ceilings = np.array([health.ceiling for health in healths])
    widths = spans(healths, scales)
    constant = floors == 1

    # `_usual` takes high values to be the bad ones, so counts and spans go through it negated.
    usual_count = -_usual(-counts, labels, np.zeros(len(counts), np.bool_))
    usual_span = -_usual(-widths, labels, constant)
    usual_ceiling = _usual(ceilings, labels, constant)
    usual_floor = _usual(floors, labels, constant)
    # Where a channel is blank as a rule, as some are in mass cytometry, every blank file is typical.
    blank = (usual_floor >= BLANK) & (floors >= BLANK)
    # A pile that several files reach is typical whatever their classes, as long as it is within LACKING. The
    # cap is the usual share at which the fewest events that may be left off the pile come to 1 − LACKING.
    reached_by_several = np.sort(floors, axis=0)[-min(SEVERAL, len(floors))]
    cap = 1 - (1 - LACKING) / TYPICAL_OFF_THE_PILE
    usual_floor = np.maximum(usual_floor, np.minimum(reached_by_several, cap))

    typical_floor = ~is_piled(floors, usual_floor, FLOOR_MARGIN, 1 / TYPICAL_OFF_THE_PILE)
    typical_ceiling = ~is_piled(ceilings, usual_ceiling, CEILING_MARGIN, 1 / TYPICAL_OFF_THE_PILE)
    typical_span = widths >= usual_span * TYPICAL_SPAN
    return Limits(
        events=int(counts[counts >= usual_count * TYPICAL_EVENTS].min()),
        floor=floors.max(axis=0, initial=0, where=typical_floor | blank),
        ceiling=ceilings.max(axis=0, initial=0, where=typical_ceiling | blank),
        span=widths.min(axis=0, initial=np.inf, where=typical_span | blank),
    )


def lowest_of_typical_rows(values: Floats, labels: Sequence[str]) -> tuple[Floats, Floats]:
    """Return `lowest` and `usual` of `FeatureLimits`, from a feature table's rows and their classes."""
    usual = -_usual(-values, labels, values == 0)
    # Where the usual value is not above 0, a small one is no sign of a fault.
    typical = (values >= usual * TYPICAL_SPAN) | (usual <= 0)
    return values.min(axis=0, initial=np.inf, where=typical), usual


def _usual(values: Floats, labels: Sequence[str], constant: Mask) -> Floats:
    """Return the median over files (rows), or a higher value that most files of one class reach.

    The class must have SEVERAL files that reach it. A `constant` channel is never put down to the class.
    """
    median = np.median(values, axis=0)
    values = np.where(constant, median, values)
    usual = median
    for label in set(labels):
        ascending = np.sort(values[np.equal(labels, label)], axis=0)
        if len(ascending) >= SEVERAL:
            majority = max(SEVERAL, len(ascending) // 2 + 1)
            usual = np.maximum(usual, ascending[-majority])
    return np.asarray(usual)


def faults_among_tubes(healths: Sequence[Health], scales: Sequence[Scale]) -> list[list[Fault]]:
    """Return each tube's faults beside the best tube, except piles that cells lacking a marker explain."""
    best = Limits(
        events=max(health.events for health in healths),
        floor=np.min([health.floor for health in healths], axis=0),
        ceiling=np.min([health.ceiling for health in healths], axis=0),
        span=spans(healths, scales).max(axis=0),
    )
    found = []
    for health, faults in zip(healths, best.faults(healths, scales), strict=True):
        judged = best.can_judge(health.events)
        found.append([fault for fault in faults if judged[fault.channel] and not _is_lacking(fault)])
    return found


def _is_lacking(fault: Fault) -> bool:
    return fault.sign == "floor" and fault.share <= LACKING


def shows_no_signal(fault: Fault, scale: Scale) -> bool:
    """Return whether nothing in the tube shows that the channel's detector was working."""
    if fault.sign == "narrow":
        # On a linear scale, negative cells always have a far smaller span than positive ones.
        return not isinstance(scale, Linear)
    return fault.share >= BLANK


def limits_of_classes(healths: Sequence[Health], scales: Sequence[Scale]) -> Limits:
    """Return the worst signs among `healths`, each of which is of one class of cells in one file."""
    events = np.array([health.events for health in healths])
    # That n cells all lie in one pile does not show that every cell does, so a share is at most n / (n + 1).
    most = (events / (events + 1))[:, None]
    return Limits(
        events=int(events.min()),
        floor=np.minimum([health.floor for health in healths], most).max(axis=0),
        ceiling=np.minimum([health.ceiling for health in healths], most).max(axis=0),
        span=spans(healths, scales).min(axis=0),
    )
