"""Which columns of a feature table are learnt from."""

import numpy as np

from cytorule.arrays import Floats
from cytorule.data.cohort import FeatureTable
from cytorule.errors import CytoruleError
from cytorule.face import option
from cytorule.io.models.document import MAX_NUMBER
from cytorule.patients.measurements.choices import chosen_columns, chosen_tubes
from cytorule.patients.measurements.features import Feature, from_headings
from cytorule.patients.measurements.settings import ReadingSettings
from cytorule.wording import listing


def table_features(
    table: FeatureTable, kinds: tuple[str, ...], settings: ReadingSettings
) -> tuple[tuple[Feature, ...], Floats]:
    """Return the features of the chosen kinds, tubes and markers, and their values as samples by features."""
    for_events = [name for name in settings.changed() if name not in ("tubes", "channels")]
    if for_events:
        raise CytoruleError(
            "A feature table holds no events to compensate, transform or gate. Give a sample sheet, "
            f"or leave out {listing(option(name) for name in for_events)}.",
            code="conflicting_options",
            parameter=for_events[0],
        )
    features = from_headings(table.names)
    columns = list(range(len(features)))
    if settings.channels:
        columns = chosen_columns(settings.channels, features)
    if settings.tubes:
        tubes = chosen_tubes(settings.tubes, [feature.tube for feature in features])
        columns = [column for column in columns if features[column].tube in tubes]
    # A heading that names no kind, such as a population's frequency, is kept whichever kinds were chosen.
    columns = [column for column in columns if features[column].kind in (*kinds, "")]
    if not columns:
        raise CytoruleError(
            f"{option('features')}, {option('tubes')} and {option('channels')} leave none of the table's "
            f"columns ({listing(table.names, 6)}).",
            code="no_features",
            parameter="features",
        )
    chosen = tuple(features[column] for column in columns)
    values = table.values[:, columns]
    too_large = [chosen[column].name for column in np.flatnonzero((np.abs(values) >= MAX_NUMBER).any(axis=0))]
    if too_large:
        raise CytoruleError(
            f"Column {listing(too_large)} has values beyond ±1e100. Correct or delete them.",
            code="value_too_large",
            channel=too_large[0],
        )
    return chosen, values
