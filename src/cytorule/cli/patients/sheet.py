"""cytorule patients sheet"""

from argparse import Namespace
from pathlib import Path

import cytorule
from cytorule.cli.options import Commands, command
from cytorule.cli.patients.cohort import add_column, named_columns
from cytorule.result import Result


def register(commands: Commands) -> None:
    purpose = "draft a sample sheet from a folder of FCS or CSV event files"
    parser = command(commands, "sheet", _sheet, purpose, "patients sheet study --out study/samples.csv")
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="its subfolders are searched too")
    parser.add_argument(
        "--clinical", type=Path, metavar="FILE", help="a spreadsheet of labels and covariates to join"
    )
    add_column(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.csv", help="the new sheet")


def _sheet(arguments: Namespace) -> Result:
    from cytorule.patients.commands.sheet_draft import SheetDraft

    SheetDraft.check_file(arguments.out)
    result = cytorule.patients.sheet(
        arguments.folder, clinical=arguments.clinical, columns=named_columns(arguments)
    )
    result.write(arguments.out)
    return result
