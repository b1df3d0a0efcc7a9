"""One small result of each kind, with names that look like markup and mathematics."""

from functools import cache

import numpy as np

import cytorule
from cytorule.data.sample import Channel
from cytorule.io.fcs.writer import write_fcs
from cytorule.io.outputs import csv_bytes

KEEP, PURGE, MARKER = "it's $a^$ &amp;", "</script><i>$\\x$", "_CD4 $^$ <img>"
REPORTS = {
    "fit": ["scores", "boundaries", "purity", "samples", "channels"],
    "gates": ["scores", "gates", "purity", "channels"],
    "apply": ["dots", "scores", "files"],
    "stability": ["errors", "boundaries", "rare", "coefficients"],
    "patients": ["performance", "probabilities", "markers", "panel", "path"],
    "predict": ["probabilities", "reasons"],
    "study": ["accuracy", "size", "stability"],
}


class Cases(dict):
    """Results by name, each computed when first asked for."""

    def __init__(self, folder):
        self.folder, rng = folder, np.random.default_rng(0)
        channels = [Channel("FL1-A", MARKER), Channel("FL2-A", "CD8"), Channel("FL3-A", "CD3")]
        self.tubes = {
            name: [folder / f"{stem} {n}.fcs" for n in (1, 2)] for name, stem in ((KEEP, "a"), (PURGE, "b"))
        }
        for centre, paths in zip((5, 6.4), self.tubes.values(), strict=True):
            for path in paths:
                write_fcs(path, channels, np.exp(rng.normal(centre, 1, (800, 3))))
        rows = [
            [f"細胞\x01 <i>{n}", (KEEP, PURGE)[n % 2], *rng.normal(1.5 * (n % 2), 1, 3).tolist()]
            for n in range(16)
        ]
        self.table = folder / "table.csv"
        self.table.write_bytes(csv_bytes([["sample", "label", MARKER, "CD8", "CD3"], *rows]))

    def __missing__(self, name):
        cells, patients, tubes = cytorule.cells, cytorule.patients, {"classes": self.tubes, "keep": [KEEP]}
        self[name] = {
            "fit": lambda: cells.fit(**tubes, method="lda", max_leak=0.05),
            "gates": lambda: cells.fit(**tubes, method="gates", group="none"),
            "apply": lambda: cells.apply(self["fit"].model, self.tubes[KEEP]),
            "stability": lambda: cells.stability(**tubes, replicates=3, rare_cells=[10, 100]),
            "patients": lambda: patients.fit(self.table, positive=PURGE, method="lasso", permutations=19),
            "predict": lambda: patients.predict(self["patients"].model, self.table),
            "study": lambda: patients.study(self.table, positive=PURGE, shares=[0.3, 0.7], draws=3),
        }[name]()
        return self[name]

    def page(self, name):
        path = self.folder / f"{name}.html"
        if not path.exists():
            self[name].save_report(path)
        return path


@cache
def shared_cases(base):
    (folder := base / "reports").mkdir()
    return Cases(folder)
