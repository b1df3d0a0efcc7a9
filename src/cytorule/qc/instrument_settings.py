"""Whether a file was measured as the training files were, going by what the file declares.

Another instrument, detector, range or compensation changes what a value means, so each is a flag. Laboratories
retune voltages daily to keep their values the same, so another voltage is only a note.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from cytorule.data.channels import channel_key, stain
from cytorule.data.sample import Channel, Sample
from cytorule.findings import Finding, Severity
from cytorule.preprocessing.compensation import why_uncompensated
from cytorule.preprocessing.pipeline import Preprocessing
from cytorule.wording import joined, listing

# Digital instruments that store floats declare a range that is a power of two, of at least 16 bits.
SMALLEST_INSTRUMENT_RANGE = 2**16
MOST_DIFFERENCES_LISTED = 5


def compare_settings(preprocessing: Preprocessing, sample: Sample) -> list[Finding]:
    """Return flags and notes on how a file's settings differ from those of the training files.

    Each message is a clause about the file, without its name or a full stop.
    """
    return _differences(preprocessing, sample, "in training")


def compare_training_settings(preprocessing: Preprocessing, samples: Sequence[Sample]) -> list[Finding]:
    """Return warnings on how training files differ from the first, from which `preprocessing` was learnt."""
    files: dict[str, list[str]] = {}
    differences: dict[str, Finding] = {}
    for sample in samples[1:]:
        for difference in _differences(preprocessing, sample, f"in {samples[0].name}"):
            files.setdefault(difference.message, []).append(sample.name)
            differences[difference.message] = difference

    danger = "The rule may learn this difference instead of the cells'."
    warnings = []
    for text, names in list(files.items())[:MOST_DIFFERENCES_LISTED]:
        message = f"{listing(names, 4)}: {text}. {danger}"
        only_file = names[0] if len(names) == 1 else None
        warnings.append(differences[text].changed(severity="warning", message=message, sample=only_file))
    if len(preprocessing.instruments) > 1:
        message = f"The files were measured on {joined(preprocessing.instruments)}. {danger}"
        warnings.append(Finding("other_instrument", "warning", message))
    return warnings


def with_settings_of(sample: Sample, steps: Preprocessing) -> Preprocessing:
    """Return the steps with the sample's instrument, voltages and ranges, against which later files are checked."""
    if sample.kind != "fcs":
        return steps
    channels = tuple(
        replace(sample.channels[column], name=old.name, label=old.label)
        for old, column in zip(steps.channels, steps.columns(sample), strict=True)
    )
    return replace(steps, channels=channels, instruments=(sample.instrument,) if sample.instrument else ())


def _differences(preprocessing: Preprocessing, sample: Sample, where: str) -> list[Finding]:
    """Compare the settings. `where` says where the expected ones were seen, such as "in training"."""
    found = []
    known = preprocessing.instruments
    if known and sample.instrument and sample.instrument not in known:
        message = f"measured on {sample.instrument}, not {listing(known)} as {where}"
        found.append(Finding("other_instrument", "flag", message, sample=sample.name))

    compensated = preprocessing.is_compensated(sample)
    if compensated != preprocessing.compensated and not preprocessing.from_tables:
        if compensated:
            message = "is compensated, while the training files were not"
        else:
            message = f"{why_uncompensated(sample)}, while the training files were compensated"
        found.append(Finding("other_compensation", "flag", message, sample=sample.name))

    changed = _changed_channels(preprocessing, sample)
    checks = (
        ("other_detector", _other_detector, f"another detector than {where} for"),
        ("other_range", _other_range, f"another range or amplifier than {where} for"),
        ("other_voltage", _other_voltage, f"another voltage or gain than {where} for"),
        ("unnamed_marker", _lost_its_marker, "no marker named on the detector of"),
    )
    for code, differs, words in checks:
        markers = [old.marker for old, new in changed if differs(old, new)]
        if markers:
            severity: Severity = "note" if code in ("other_voltage", "unnamed_marker") else "flag"
            message = f"{words} {listing(markers, 6)}"
            only_marker = markers[0] if len(markers) == 1 else None
            found.append(Finding(code, severity, message, sample=sample.name, channel=only_marker))
    return found


def _changed_channels(preprocessing: Preprocessing, sample: Sample) -> list[tuple[Channel, Channel]]:
    """Return each channel that the file describes differently, as it was in training and as it is here."""
    columns = preprocessing.columns(sample)
    pairs = zip(preprocessing.channels, (sample.channels[column] for column in columns), strict=True)
    return [(old, new) for old, new in pairs if old != new]


def _both_from_instruments(old: Channel, new: Channel) -> bool:
    """A table's columns have no range, and declare no settings to compare."""
    return bool(old.range) and bool(new.range)


def _other_detector(old: Channel, new: Channel) -> bool:
    return _both_from_instruments(old, new) and channel_key(old.name) != channel_key(new.name)


def _other_range(old: Channel, new: Channel) -> bool:
    if not _both_from_instruments(old, new):
        return False
    if old.integer and new.integer:
        return (old.range, old.decades, old.offset) != (new.range, new.decades, new.offset)
    # Analysis programs rewrite the range ($PnR) of floats to fit the values, which changes nothing.
    return old.range != new.range and _has_instrument_range(old) and _has_instrument_range(new)


def _has_instrument_range(channel: Channel) -> bool:
    top = int(channel.range or 0)
    is_power_of_two = top.bit_count() == 1
    return not channel.decades and is_power_of_two and top >= SMALLEST_INSTRUMENT_RANGE


def _other_voltage(old: Channel, new: Channel) -> bool:
    if not _both_from_instruments(old, new):
        return False
    both_declared = old.voltage is not None and new.voltage is not None
    return old.gain != new.gain or (both_declared and old.voltage != new.voltage)


def _lost_its_marker(old: Channel, new: Channel) -> bool:
    same_detector = channel_key(old.name) == channel_key(new.name)
    return same_detector and bool(stain(old)) and not stain(new)
