"""cytorule inspect."""

from argparse import Namespace
from pathlib import Path

import cytorule
from cytorule.cli.options import Commands, add_preprocessing, command, preprocessing
from cytorule.result import Result


def register(commands: Commands) -> None:
    purpose = "show what a file holds, what was repaired, and what a fit would do with it"
    parser = command(commands, "inspect", _inspect, purpose, "inspect marrow.fcs")
    parser.add_argument("file", type=Path, metavar="FILE", help="FCS, CSV, xlsx, Parquet or h5ad")
    add_preprocessing(parser)


def _inspect(arguments: Namespace) -> Result:
    return cytorule.inspect(arguments.file, **preprocessing(arguments))
