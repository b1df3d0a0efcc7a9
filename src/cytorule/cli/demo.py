"""cytorule demo: every job on simulated files, through the ordinary commands."""

import logging
import os
import shlex
import subprocess
from argparse import Namespace
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from cytorule.cli.options import Commands, add_seed, command
from cytorule.findings import Finding
from cytorule.result import Provenance, Result, Table

SIMULATED = "The files are simulated: these figures show the commands at work, not real cells or patients."


@dataclass(frozen=True, repr=False)
class Demo(Result):
    steps: dict[str, Result]  # by command line
    reports: list[Path]
    provenance: Provenance

    command: ClassVar[str] = "demo"

    def headline(self) -> str:
        steps = [f"$ {line}\n{result.headline()}" for line, result in self.steps.items()]
        return "\n\n".join(["These commands were run. Repeat them with your own files.", *steps])

    def findings(self) -> list[Finding]:
        return [Finding("simulated", "note", SIMULATED)]

    def tables(self) -> list[Table]:
        rows = [[str(path)] for path in self.reports]
        return [Table("reports", "Reports", ["Open in a browser:"], rows, brief=True)] if rows else []

    def fields(self) -> dict[str, Any]:
        steps = [{"command": line, "result": result.summary()} for line, result in self.steps.items()]
        return {"simulated": True, "steps": steps, "reports": [str(path) for path in self.reports]}


def register(commands: Commands) -> None:
    parser = command(commands, "demo", _demo, "run every job on simulated FCS files", "demo --out demo")
    parser.add_argument(
        "--out", type=Path, default="demo", metavar="DIR", help="folder to fill (default demo)"
    )
    parser.add_argument("--no-report", action="store_true", help="do not write reports")
    add_seed(parser)


def _demo(arguments: Namespace) -> Demo:
    import numpy as np

    from cytorule import simulate

    log = logging.getLogger("cytorule")
    out, cells, patients = arguments.out, arguments.out / "cells", arguments.out / "patients"
    log.info("Simulating marrow, tumour cells, blood and a seven-tube leukaemia cohort in %s", out)
    rng = np.random.default_rng(arguments.seed)
    simulate.write_cells(cells, rng)
    simulate.write_patients(patients, rng)
    blood = out / "populations"
    simulate.write_populations(blood, rng)
    gated, new = sorted(blood.glob("gated?.fcs")), sorted(blood.glob("new?.fcs"))
    classes = [word for name in ("marrow", "tumour") for word in ("--class", f"{name}={cells / name}.fcs")]
    steps = {
        "rule": ["cells", "fit", *classes, "--keep", "marrow", "--max-leak", "0.001"],
        "sorted": ["cells", "apply", out / "rule" / "model.json", cells / "mixed.fcs"],
        "classifier": ["patients", "fit", patients / "train.csv", "--positive", "aml"],
        "calls": ["patients", "predict", out / "classifier" / "model.json", patients / "new.csv"],
        "gating": ["populations", "fit", "--data", *gated, "--gates", blood / "gates.xml"],
        "gated": ["populations", "apply", out / "gating" / "model.json", *new],
    }
    results = {}
    for folder, step in steps.items():
        words = [*map(str, step), "--out", str(out / folder)]
        if arguments.no_report:
            words.append("--no-report")
        log.info("Running cytorule %s %s", *words[:2])
        parsed = arguments.parser.parse_args(words)
        quoted = subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
        results[f"cytorule {quoted}"] = parsed.run(parsed)
    reports = [] if arguments.no_report else [out / folder / "report.html" for folder in steps]
    return Demo(results, reports, Provenance({}, seed=arguments.seed))
