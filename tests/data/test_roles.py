"""One table says what becomes of a column in a sheet, a feature table and an event file."""

import pytest

from cytorule.data.roles import by_role, is_identifier, named_as_bookkeeping, role_of, use_in_table
from cytorule.data.sample import Channel

LABEL, RUN = "a label or an identifier", "a record of how the sample was run"


@pytest.mark.parametrize(
    ("heading", "in_sheet", "in_table", "in_events"),
    [
        ("Patient_ID", "subject", "identifier", LABEL),
        ("MRN", "subject", "identifier", LABEL),
        ("Participant", "subject", "identifier", LABEL),
        ("Site", "technical covariate", "identifier", RUN),
        ("$TOT", "event count", "bookkeeping", "an event counter"),
        ("Outcome", None, "identifier", LABEL),
        ("manual gate", None, "identifier", LABEL),
        ("cluster12", None, "feature", LABEL),
        ("Time", None, "bookkeeping", "time"),
        ("Time stamp", None, "bookkeeping", "time"),
        ("score", None, "bookkeeping", "a result of an earlier analysis"),
        ("UMAP_1", None, "feature", "a result of an earlier analysis"),
        ("Residual", None, "feature", "a sorter's or instrument's record"),
        ("Sponsor ID", "identifier", "identifier", None),
        ("anti-lipid", None, "feature", None),
        ("CD4 count", None, "feature", None),
        ("validated", None, "feature", None),
    ],
)
def test_what_becomes_of_a_column(heading, in_sheet, in_table, in_events):
    assert role_of(heading) == in_sheet
    assert use_in_table(heading) == in_table
    assert named_as_bookkeeping(Channel(heading)) == in_events


@pytest.mark.parametrize("name", ["Id2", "Class 1", "NO", "ZIP", "Cyt", "OP"])
def test_a_marker_that_is_spelt_like_a_record_is_a_measurement_in_an_event_file(name):
    assert not named_as_bookkeeping(Channel("FL1-A", name)) and not is_identifier(name)


def test_a_declared_type_counts_whatever_the_name():
    assert named_as_bookkeeping(Channel("P7"), "Time") == "time"
    assert named_as_bookkeeping(Channel("P7"), "Index") == "an event counter"
    assert named_as_bookkeeping(Channel("P7"), "Raw Fluorescence") is None


def test_the_plainest_heading_is_preferred():
    assert by_role(["Patient name", "plate", "MRN", "Subject", "Batch"])["subject"] == [3, 2, 0]
    assert by_role(["Patient name", "plate", "MRN", "Subject", "Batch"])["batch"] == [4, 1]
