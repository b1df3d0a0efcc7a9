"""The result of `populations fit`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from cytorule.findings import Finding
from cytorule.io.models.document import MODEL_FILE, encode, model_of_kind
from cytorule.io.outputs import Recogniser
from cytorule.populations.commands.fit import advice, tables
from cytorule.populations.commands.fit.verdicts import Verdict, known, verdicts
from cytorule.populations.gated.examples import Examples
from cytorule.populations.methods.agreement import mean_of_known
from cytorule.populations.methods.validation import Validation
from cytorule.populations.model import PopulationModel
from cytorule.result import FolderResult, Provenance, Table
from cytorule.wording import counted


@dataclass(frozen=True, eq=False, repr=False)
class PopulationFit(FolderResult):
    """A model of populations, and how it agreed with the manual gates on cells that took no part in making it.

    Attributes
    ----------
    model
        To save or apply.
    macro_f1
        The held-out F1, averaged over each sample's populations and then over the samples.
    populations
        What validation showed of each population.
    """

    model: PopulationModel
    examples: Examples
    validation: Validation
    input_findings: tuple[Finding, ...]
    provenance: Provenance

    command: ClassVar[str] = "populations fit"
    outputs: ClassVar[Mapping[str, Recogniser]] = {MODEL_FILE: model_of_kind("populations")}

    @property
    def macro_f1(self) -> float:
        return self.validation.held_out.macro_f1

    @property
    def populations(self) -> list[Verdict]:
        return verdicts(self.examples, self.validation)

    def headline(self) -> str:
        examples, scored = self.examples, self.examples.hierarchy.scored
        source, unit = counted(len(examples.samples), "sample"), "sample"
        if examples.pure:
            source, unit = "pure tubes", "tube"
        where = (
            f"On each {unit} when it was left out"
            if self.validation.by_sample
            else "On cells that were left out"
        )
        learnt = f"Learnt {counted(int(scored.sum()), 'population')} from {source}."
        error = 100 * mean_of_known(abs(self.validation.held_out.share_errors[:, scored]))
        shares = (
            "" if examples.pure else f", and shares of all events were off by {error:.2g} points on average"
        )
        untrusted = len(self.model.untrusted)
        trust = f" {counted(untrusted, 'population')} cannot be trusted." if untrusted else ""
        return (
            f"{learnt} {where}, the mean F1 against your own labels was {self.macro_f1:.2f}{shares}.{trust}"
        )

    def findings(self) -> list[Finding]:
        return [*advice.findings(self.model, self.examples, self.validation), *self.input_findings]

    def tables(self) -> list[Table]:
        return [
            tables.populations(self.examples.hierarchy, self.populations),
            tables.samples(self.examples, self.validation),
            self.model.preprocessing.table(),
            tables.shares(self.examples, self.validation),
            tables.confusion(self.examples, self.validation),
            tables.recipes(self.validation),
        ]

    def contents(self) -> dict[str, bytes]:
        return {MODEL_FILE: encode(self.model)}

    def fields(self) -> dict[str, Any]:
        validation = self.validation
        samples = zip(self.examples.samples, validation.held_out.by_sample, strict=True)
        return {
            "method": self.model.method,
            "gates_follow": self.model.gates_follow,
            "channels": self.model.preprocessing.names,
            "left_out": self.model.preprocessing.left_out,
            "held_out": {
                "macro_f1": known(self.macro_f1),
                "by_sample": validation.by_sample,
                "folds": validation.folds,
                "familiar_macro_f1": known(validation.familiar.macro_f1),
                "populations": [verdict.summary() for verdict in self.populations],
                "samples": [{"sample": name, "macro_f1": known(f1)} for name, f1 in samples],
            },
        }
