"""`gates count` beside FlowKit, on a workspace of many samples that each have their own copy of a real file's gates."""

import copy
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import CYTORULE, DATA, Row, best, process, threads
from lxml import etree

import cytorule
from cytorule.io.fcs.writer import write_fcs

FOLDER = DATA / "cells" / "flowjo"
SCRIPT = Path(__file__).parent / "peers" / "flowkit_count_many.py"
SAMPLES = 100


def write_study(folder: Path) -> tuple[Path, list[Path]]:
    """Write the workspace and its files."""
    tree, real = etree.parse(FOLDER / "gating.wsp"), cytorule.read(FOLDER / "68983.fcs")
    original, reference = tree.find("SampleList/Sample"), tree.find(".//SampleRef")
    files = [folder / f"{number}.fcs" for number in range(1, SAMPLES + 1)]
    for file in files:
        keywords = {**real.keywords, "$FIL": file.name}
        write_fcs(
            file, real.channels, [real.values], spillover=real.spillover, keywords=keywords, double=False
        )
        sample = copy.deepcopy(original)
        sample.find("DataSet").attrib.update({"uri": file.as_uri(), "sampleID": file.stem})
        sample.find("SampleNode").attrib.update({"name": file.name, "sampleID": file.stem})
        sample.find("Keywords/Keyword[@name='$FIL']").set("value", file.name)
        original.addprevious(sample)
        reference.addprevious(etree.Element("SampleRef", sampleID=file.stem))
    for element in (original, reference):
        element.getparent().remove(element)
    tree.write(folder / "study.wsp")
    return folder / "study.wsp", files


def rows() -> Iterator[Row]:
    with TemporaryDirectory() as name, threads(2):
        workspace, files = write_study(Path(name))
        function = best(lambda: cytorule.gating.count(workspace, files))
        ours = process(CYTORULE, "gates", "count", workspace, *files, "--json")
        peer = process(sys.executable, SCRIPT, workspace, *files)
    theirs, counted = json.loads(peer.output), sum(row["events"] for row in json.loads(ours.output)["counts"])
    assert abs(counted / theirs["events"] - 1) < 0.01
    work = f"`gates count`, a workspace of {SAMPLES} samples of 19,225 events and 15 gates, two threads"
    note = f"{ours.megabytes:.0f} MB; FlowKit {peer.megabytes:,.0f} MB"
    yield Row(f"{work}, whole process", ours.seconds, {"FlowKit": peer.seconds}, note=note)
    yield Row(f"{work}, function", function, {"FlowKit": theirs["seconds"]})
