"""A page's figure has the ticks that Matplotlib itself would draw."""

import io
import re

import numpy as np
from lxml import etree

from cytorule.report import charts
from cytorule.report.svg import svg


def varied_axes():
    figure, (named, shares) = charts.panels(2, names=["one", "another"])
    named.set(xlim=(-0.3, 0.7), xlabel="Score")
    charts.rare_shares(shares, "x")
    charts.rare_shares(shares, "y")
    shares.invert_yaxis()
    shares.set(xlabel="Leak", ylabel="Purity")
    return figure


def drawing(document):
    """Return each text with its place, the places of the tick marks, and the ends of the grid lines."""
    root = etree.fromstring(document.encode())

    def place(element):
        return tuple(round(float(element.get(name)), 2) for name in "xy")

    grid = " ".join(path.get("d") for path in root.iter("{*}path") if charts.PALE in path.get("style", ""))
    return (
        sorted((text.text, place(text)) for text in root.iter("{*}text")),
        sorted(map(place, root.iter("{*}use"))),
        sorted(np.array(re.findall(r"([\d.]+) ([\d.]+)", grid), float).round(2).tolist()),
    )


def test_stamped_ticks_stand_where_matplotlib_puts_its_own():
    with charts.styled():
        varied_axes().savefig(stream := io.StringIO(), format="svg")
        stamped = drawing(svg(varied_axes()))
    assert all(len(part) > 10 for part in stamped)
    assert stamped == drawing(stream.getvalue())


def test_a_power_of_ten_that_the_labels_leave_out_is_in_the_title():
    with charts.styled():
        figure, (panel,) = charts.panels()
        panel.set(xlim=(0, 3e9), xlabel="Size")
        assert ">Size (× 1e9)<" in svg(figure)
