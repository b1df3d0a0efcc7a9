"""The flags and notes of one sample. Each message is a clause about it, without its name."""

from collections.abc import Iterator

from cytorule.data.sample import Sample
from cytorule.findings import Finding
from cytorule.populations.methods.adaptation import ENOUGH_EVENTS, Adapted
from cytorule.populations.model import PopulationModel
from cytorule.preprocessing.pipeline import Preprocessing
from cytorule.qc.channel_health import Health, Limits
from cytorule.qc.instrument_settings import compare_settings
from cytorule.wording import listing, percent

# These differences change each channel by itself, which is what adapting undoes. Other compensation mixes channels.
ADAPTED_TO = ("other_instrument", "other_range", "other_detector")
MOST_LOST = 0.03  # a larger share of unassigned or unreadable events changes the frequencies noticeably


def settings(model: PopulationModel, sample: Sample) -> Iterator[Finding]:
    """Yield how the file's declared settings differ from those of training."""
    for finding in compare_settings(model.preprocessing, sample):
        yield finding.changed(severity="note") if finding.code in ADAPTED_TO else finding
    yield from sample.notes


def sizes(usable: int, unassigned: int, not_finite: int, events: int) -> Iterator[Finding]:
    """Yield what the numbers of events say. `usable` need not count beyond ENOUGH_EVENTS."""
    if usable < ENOUGH_EVENTS:
        yield Finding("few_events", "flag", f"only {usable} usable events, which is too few to adapt to")
    if unassigned > MOST_LOST * events:
        message = (
            f"{percent(unassigned / events)} of events are unlike anything in training, and are in no population. "
            "If they are cells of interest, gate this sample by hand and fit again with it"
        )
        yield Finding("many_unassigned", "flag", message)
    if not_finite:
        message = f"{not_finite:,} of {events:,} events hold NaN or infinity, and are in no population"
        yield Finding("not_finite", "flag" if not_finite > MOST_LOST * events else "note", message)


def shifts(model: PopulationModel, adapted: Adapted) -> Iterator[Finding]:
    """Flag a huge shift. A sample that holds little but a new kind of cell looks like one."""
    is_huge = adapted.shifts > model.gater.adaptation.usual_shifts
    if names := [name for name, huge in zip(model.preprocessing.names, is_huge, strict=True) if huge]:
        message = (
            f"the cells read so differently in {listing(names, 4)} that they may be of a kind that training did not "
            "have. They were named as if the instrument had changed, so look at the dot plots"
        )
        yield Finding("large_shift", "flag", message, channel=names[0])


def channels(limits: Limits, preprocessing: Preprocessing, health: Health) -> list[Finding]:
    """Return a flag for each dead or saturated channel."""
    (faults,) = limits.faults([health], preprocessing.scales)
    judged = limits.can_judge(health.events)
    return [fault.finding(preprocessing.names[fault.channel]) for fault in faults if judged[fault.channel]]
