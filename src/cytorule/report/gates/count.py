"""The report of `gates count`."""

from collections.abc import Iterator

import numpy as np

from cytorule.gating.counting import CountResult
from cytorule.report.charts import BLUE, Chart, as_percent, dot, draw_swarm, panels

TITLE = "Counts in your gates"
MOST_POPULATIONS = 60  # that a figure shows legibly


def charts(result: CountResult) -> Iterator[Chart]:
    shares: dict[str, list[float]] = {}
    for row in result.counts:
        if row.of_parent is not None:
            shares.setdefault(row.path, []).append(row.of_parent)
    paths = list(shares)[:MOST_POPULATIONS]
    if not paths:
        return
    figure, (panel,) = panels(names=["/".join(path.split("/")[-2:]) for path in paths], height=1.9)
    for place, path in enumerate(paths):
        draw_swarm(panel, np.array(shares[path]), place, dot(BLUE))
    panel.set(xlim=(-0.02, 1.02), xlabel="Share of the parent population")
    as_percent(panel.xaxis)
    caption = "Each dot is one file."
    if len(paths) < len(shares):
        caption += f" The first {len(paths)} of {len(shares):,} populations are shown."
    yield Chart("frequencies", "Per cent of parent", caption, figure)


def methods(result: CountResult) -> str:
    return (
        "Each file was compensated and gated as the gate file describes. Polygons from a FlowJo workspace were "
        "evaluated on FlowJo's grid, and all other gates exactly. Medians are exact, and are of compensated "
        "values on a linear scale."
    )
