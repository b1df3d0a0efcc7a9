"""The outcome of `patients fit`, in words, tables and JSON."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar

from cytorule.arrays import Floats
from cytorule.data.cohort import Roster
from cytorule.findings import Finding, messages
from cytorule.io.models.document import MODEL_FILE, encode, model_of_kind
from cytorule.io.outputs import Recogniser
from cytorule.patients.commands.fit import marker_tables, validation_tables, warnings
from cytorule.patients.commands.fit.wording import figures_in_words
from cytorule.patients.methods.lasso_comparison import LassoComparison
from cytorule.patients.methods.method import Method
from cytorule.patients.model import PatientModel, channel_tables
from cytorule.patients.validation.held_out import HeldOut
from cytorule.patients.validation.panel import Panel
from cytorule.patients.validation.permutation import PermutationTest
from cytorule.qc.confounders import Confounder
from cytorule.result import FolderResult, Provenance, Table
from cytorule.wording import joined

MARKERS_IN_HEADLINE = 6  # a larger panel is only counted


@dataclass(frozen=True, eq=False, repr=False)
class PatientFit(FolderResult):
    """A model fitted to all samples, and figures from models that never saw the subject they scored.

    Attributes
    ----------
    model, method
        The classifier, and the settings with which it was learnt.
    roster, values
        The training samples, and their values of `model.features`.
    held_out, folds, repeats
        The figures from `repeats` rounds of stratified `folds`-fold cross-validation by subject. Every fold
        chose its own controls, features, scaling, penalty, probabilities and cutoff.
    across_batches
        The same figures with whole batches left out, if the study has batches that allow it.
    permutations
        The test for signal.
    confounders
        How well each technical covariate, such as the date, predicts the label by itself.
    panel
        The figures of smaller panels.
    lasso
        What each criterion would have chosen, for a lasso of two classes.
    notes
        Findings about the sheet and its files.
    """

    model: PatientModel
    method: Method
    roster: Roster
    values: Floats
    held_out: HeldOut
    folds: int
    repeats: int
    across_batches: HeldOut | None
    permutations: PermutationTest
    confounders: tuple[Confounder, ...]
    panel: Panel
    lasso: LassoComparison | None
    notes: tuple[Finding, ...]
    provenance: Provenance

    command: ClassVar[str] = "patients fit"
    outputs: ClassVar[Mapping[str, Recogniser]] = {MODEL_FILE: model_of_kind("patients")}

    def headline(self) -> str:
        classes = self.model.classes
        task = f"{classes[1]} from {classes[0]}" if len(classes) == 2 else f"the {len(classes)} classes apart"
        figures = figures_in_words(self.held_out, self.method.aim)
        if not self.permutations.signal:
            return (
                f"There is no evidence that these data tell {task} "
                f"(permutation p = {self.permutations.p:.2g}). On held-out subjects: {figures}."
            )
        headline = f"Tells {task} on held-out subjects with {figures}."
        serious = [confounder.name for confounder in self.confounders if confounder.serious]
        if serious:
            return f"{headline} This may reflect the {serious[0]} and not the diagnosis."
        if self.panel.chosen > 0:
            kept = self.panel.kept_names
            names = f": {joined(kept)}" if len(kept) <= MARKERS_IN_HEADLINE else ""
            size = f"{len(kept)} of the {len(self.panel.markers):,} markers"
            return f"{headline} A panel of {size} does about as well{names}."
        return headline

    def findings(self) -> list[Finding]:
        held_out, aim = self.held_out, self.method.aim
        findings = [
            *warnings.confounder_warnings(self.confounders),
            *warnings.batch_warnings(self.roster, held_out, self.across_batches, aim),
            *warnings.signal_warnings(held_out, self.permutations),
            *warnings.size_warnings(held_out.labels),
            *warnings.sensitivity_findings(held_out, self.permutations, aim),
            *self.notes,
        ]
        if self.lasso:
            findings += self.lasso.findings()
        return findings

    def tables(self) -> list[Table]:
        model, held_out = self.model, self.held_out
        lasso_tables = self.lasso.tables() if self.lasso else []
        return [
            validation_tables.accuracy(model, self.method.aim, held_out, self.across_batches),
            marker_tables.markers(self.panel, sparse=self.method.name == "lasso"),
            validation_tables.smaller_panels(self.panel),
            validation_tables.calibration(held_out),
            validation_tables.predictors(self.permutations, self.confounders),
            *lasso_tables,
            validation_tables.confusion(held_out),
            *marker_tables.coefficients(model),
            validation_tables.samples(self.roster, held_out),
            *channel_tables(model.tubes),
        ]

    def brief_tables(self) -> list[Table]:
        # The comparison of the lasso's criteria takes seconds, and is never printed.
        tables = [table for table in replace(self, lasso=None).tables() if table.brief]
        if not self.permutations.signal:  # then a smaller panel means nothing
            return [table for table in tables if table.key != "panel"]
        return tables

    def contents(self) -> dict[str, bytes]:
        return {MODEL_FILE: encode(self.model)}

    def fields(self) -> dict[str, Any]:
        panel, decision = self.panel, self.model.decision
        has_positive = self.held_out.labels.has_positive
        fields = {
            "method": self.method.name,
            "classes": self.model.classes,
            "positive": self.model.positive if has_positive else None,
            "samples": len(self.roster.samples),
            "subjects": len(set(self.roster.subjects)),
            "features": len(self.model.features),
            "held_out": {**_held_out_fields(self.held_out), "folds": self.folds, "repeats": self.repeats},
            "across_batches": _held_out_fields(self.across_batches) if self.across_batches else None,
            "permutation": {
                "p": self.permutations.p,
                "signal": self.permutations.signal,
                "shuffles": len(self.permutations.null_aucs),
            },
            "confounders": [{**asdict(each), "serious": each.serious} for each in self.confounders],
            "prevalence": float(decision.priors[-1]) if has_positive else None,
            "cutoff": decision.cutoff,
            "panel": {
                "markers": panel.kept_names,
                "options": panel.options,
                "chosen": panel.chosen,
                "steps": [asdict(step) for step in panel.steps],
                "selected": dict(zip(panel.names, panel.selected.tolist(), strict=True)),
            },
            "attention": messages(self.findings()),
        }
        if self.lasso:
            chosen = self.lasso.chosen
            weights = zip(self.model.features, chosen.coefficients.tolist(), strict=True)
            fields |= {
                "select": self.method.lasso.select,
                "log10_lambda": chosen.log10_lambda,
                "intercept": chosen.intercept,
                "coefficients": {feature.name: weight for feature, weight in weights if weight != 0},
            }
        return fields


def _held_out_fields(held_out: HeldOut) -> dict[str, Any]:
    labels = held_out.labels
    estimates = {"auc": held_out.auc, "error": held_out.error}
    if labels.positive is not None:
        estimates["sensitivity"] = held_out.sensitivity(labels.positive)
        estimates["specificity"] = held_out.specificity
    fields: dict[str, Any] = {}
    for name, estimate in estimates.items():
        fields[name] = estimate.value
        fields[f"{name}_interval"] = [estimate.lower, estimate.upper]
    fields["sensitivities"] = {
        name: held_out.sensitivity(index).value for index, name in enumerate(labels.classes)
    }
    fields["brier"] = held_out.brier
    return fields
