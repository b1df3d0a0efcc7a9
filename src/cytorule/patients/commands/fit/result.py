"""The outcome of `patients fit`, in words, tables and JSON."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar

from cytorule.arrays import Floats
from cytorule.data.cohort import Roster
from cytorule.findings import Finding, messages
from cytorule.io.models.document import MODEL_FILE, encode, model_of_kind
from cytorule.io.outputs import Recogniser, csv_bytes, marked
from cytorule.patients.commands.fit import marker_tables, validation_tables, warnings
from cytorule.patients.commands.fit.wording import (
    auc_in_words,
    calls_in_words,
    figures_in_words,
    strata_in_words,
)
from cytorule.patients.explanation.account import OUTPUTS, Explanation
from cytorule.patients.methods.lasso_comparison import LassoComparison
from cytorule.patients.methods.method import Method
from cytorule.patients.model import PatientModel, channel_tables
from cytorule.patients.validation.comparisons import can_compare
from cytorule.patients.validation.covariates import CovariateFigures
from cytorule.patients.validation.held_out import HeldOut
from cytorule.patients.validation.intervals import Estimate
from cytorule.patients.validation.panel import AUC_TOLERANCE, Panel
from cytorule.patients.validation.permutation import PermutationTest
from cytorule.qc.confounders import Confounder
from cytorule.result import FolderResult, Provenance, Table
from cytorule.wording import counted, joined

HELD_OUT_FILE = "held_out.csv"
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
    tested
        The predictions that were tested for signal: `held_out` or, in a paired study, those from the differences
        within subjects.
    covariates
        What age, sex and the like achieve alone, and what the cells add, if the study records any.
    permutations
        The test for signal, which is within batches and pairs and beyond the covariates.
    confounders
        How well each technical covariate, such as the date, predicts the label by itself.
    unexplained
        The names of those that still predict it within batches, and which the test for signal therefore misses.
    left_out
        The label of each sample that was left out because one like it would get no call.
    panel
        The figures of smaller panels.
    explanation
        The populations and shifts that tell the classes apart.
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
    tested: HeldOut
    covariates: CovariateFigures | None
    permutations: PermutationTest
    confounders: tuple[Confounder, ...]
    unexplained: tuple[str, ...]
    left_out: tuple[str, ...]
    panel: Panel
    explanation: Explanation
    lasso: LassoComparison | None
    notes: tuple[Finding, ...]
    provenance: Provenance

    command: ClassVar[str] = "patients fit"
    outputs: ClassVar[Mapping[str, Recogniser]] = {
        HELD_OUT_FILE: marked("^sample,subject,label,held-out call,"),
        MODEL_FILE: model_of_kind("patients"),
        **OUTPUTS,
    }

    def headline(self) -> str:
        sentences = [self._verdict(), self._without_a_call(), self.explanation.sentence(), self._last_word()]
        return " ".join(filter(None, sentences))

    def _verdict(self) -> str:
        """Return whether there is signal, and the figures. Each is said to hold only where it was measured."""
        held_out, classes = self.held_out, self.model.classes
        task = f"{classes[1]} from {classes[0]}" if len(classes) == 2 else f"the {len(classes)} classes apart"
        figures, within = figures_in_words(held_out, self.method.aim), strata_in_words(self.tested.labels)
        conditions = [within] if within else []
        if self.covariates:
            names = joined(self.covariates.names)
            conditions.append(f"beyond {names}")
        task = f"{task} {' and '.join(conditions)}".strip()
        if not can_compare(self.tested.labels):
            verdict = (
                f"There is no evidence that these data tell {task}, and not just how the samples were run: the "
                "classes have no batch in common in which to compare them."
            )
        elif not self.permutations.signal:
            verdict = f"There is no evidence that these data tell {task} (permutation {self.permutations})."
        elif conditions:
            verdict = f"Tells {task} on held-out subjects."
        else:
            return f"Tells {task} on held-out subjects with {figures}."

        sentences = [verdict]
        if self.covariates:
            sentences.append(
                f"The AUC of {names} alone is {auc_in_words(self.covariates.alone)}, and that of the cells between "
                f"samples alike in {names} is {auc_in_words(self.covariates.cells_beyond)}."
            )
        if self.tested is not held_out:
            sentences.append(
                f"From the differences within each subject, the AUC is {auc_in_words(self.tested.auc)}. The saved "
                "classifier calls a sample without its partner, and has AUC "
                f"{auc_in_words(held_out.unstratified_auc)}, with {calls_in_words(held_out, self.method.aim)}."
            )
        elif self.covariates:
            sentences.append(f"The saved classifier, which does not allow for {names}, has {figures}.")
        else:
            sentences.append(
                f"{'It has' if self.permutations.signal else 'On held-out subjects:'} {figures}."
            )
        return " ".join(sentences)

    def _without_a_call(self) -> str:
        if not self.left_out:
            return ""
        parts = [
            f"{self.left_out.count(name)} of {self.left_out.count(name) + self.roster.labels.count(name)} {name}"
            for name in sorted(set(self.left_out))
        ]
        samples = counted(len(self.left_out), "sample")
        return f"These figures leave out {samples} that would get no call ({joined(parts)})."

    def _last_word(self) -> str:
        """Return the reason to doubt a signal, or else the smaller panel."""
        if not self.permutations.signal:
            return ""
        if self.unexplained:
            return f"This may reflect the {self.unexplained[0]} and not the diagnosis."
        auc = self.covariates.cells_beyond if self.covariates else self.tested.auc
        if auc.lower <= 0.5:
            return (
                f"The evidence is slight: few shuffles of the labels did as well ({self.permutations}), but the "
                "AUC's interval includes 0.5, which is chance."
            )
        if self.panel.chosen == 0:
            return ""
        kept = self.panel.kept_names
        names = f": {joined(kept)}" if len(kept) <= MARKERS_IN_HEADLINE else ""
        size = f"{len(kept)} of the {self.panel.steps[0].markers:,} markers"
        return f"A panel of {size} does about as well ({self.panel.tolerance}){names}."

    def findings(self) -> list[Finding]:
        held_out, aim = self.held_out, self.method.aim
        findings = [
            *warnings.design_findings(held_out.labels),
            *warnings.confounder_warnings(self.confounders, self.unexplained),
            *warnings.batch_warnings(held_out, self.across_batches, aim),
            *warnings.signal_warnings(held_out, self.permutations),
            *warnings.pair_warnings(held_out, self.tested, self.permutations),
            *warnings.size_warnings(held_out.labels),
            *warnings.sensitivity_findings(held_out, self.permutations, aim),
            *warnings.subject_notes(self.roster),
            *(note for note in self.notes if note.code != "subject_column"),
            *self.explanation.notes,
        ]
        if self.lasso:
            findings += self.lasso.findings()
        return findings

    def tables(self) -> list[Table]:
        model, held_out = self.model, self.held_out
        lasso_tables = self.lasso.tables() if self.lasso else []
        return [
            validation_tables.accuracy(
                model, self.method.aim, held_out, self.tested, self.across_batches, self.covariates
            ),
            *self.explanation.tables(),
            marker_tables.markers(self.panel, sparse=self.method.name == "lasso"),
            validation_tables.smaller_panels(self.panel),
            validation_tables.calibration(held_out),
            validation_tables.predictors(self.permutations, self.confounders),
            *lasso_tables,
            validation_tables.confusion(held_out),
            *marker_tables.coefficients(model),
            validation_tables.samples(self.roster, held_out),
            *([self.explanation.shares_table()] if self.explanation.populations else []),
            *channel_tables(model.tubes),
        ]

    def brief_tables(self) -> list[Table]:
        # The comparison of the lasso's criteria takes seconds, and is never printed.
        tables = [table for table in replace(self, lasso=None).tables() if table.brief]
        if not self.permutations.signal:  # then a smaller panel means nothing
            return [table for table in tables if table.key != "panel"]
        return tables

    def contents(self) -> dict[str, bytes]:
        return {
            HELD_OUT_FILE: csv_bytes(validation_tables.held_out_rows(self.roster, self.held_out)),
            MODEL_FILE: encode(self.model),
            **self.explanation.contents(),
        }

    def fields(self) -> dict[str, Any]:
        panel, decision = self.panel, self.model.decision
        has_positive = self.held_out.labels.has_positive
        fields = {
            "method": self.method.name,
            "classes": self.model.classes,
            "positive": self.model.positive if has_positive else None,
            "samples": len(self.roster.samples),
            "subjects": len(set(self.roster.subjects)),
            "subject_columns": self.roster.subject_columns or (),
            "batch_columns": self.held_out.labels.design.batch_columns,
            "paired_samples": int(self.held_out.labels.is_paired.sum()),
            "without_a_call": {name: self.left_out.count(name) for name in self.model.classes},
            "features": len(self.model.features),
            "held_out": {
                **_held_out_fields(self.held_out),
                **_with_intervals({"auc": self.tested.auc}),
                "folds": self.folds,
                "repeats": self.repeats,
            },
            "across_batches": _held_out_fields(self.across_batches) if self.across_batches else None,
            "covariates": _covariate_fields(self.covariates) if self.covariates else None,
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
                "auc_tolerance": AUC_TOLERANCE,
                "options": panel.options,
                "chosen": panel.chosen,
                "steps": [asdict(step) for step in panel.steps],
                "selected": dict(zip(panel.names, panel.selected.tolist(), strict=True)),
            },
            **self.explanation.fields(),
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


def _with_intervals(estimates: Mapping[str, Estimate]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, estimate in estimates.items():
        fields[name] = estimate.value
        fields[f"{name}_interval"] = [estimate.lower, estimate.upper]
    return fields


def _covariate_fields(figures: CovariateFigures) -> dict[str, Any]:
    aucs = {"auc_alone": figures.alone, "auc_of_cells_beyond": figures.cells_beyond}
    return {"names": figures.names, **_with_intervals(aucs)}


def _held_out_fields(held_out: HeldOut) -> dict[str, Any]:
    labels = held_out.labels
    estimates = {"auc": held_out.auc, "unstratified_auc": held_out.unstratified_auc, "error": held_out.error}
    if labels.positive is not None:
        estimates["sensitivity"] = held_out.sensitivity(labels.positive)
        estimates["specificity"] = held_out.specificity
    fields = _with_intervals(estimates)
    fields["sensitivities"] = {
        name: held_out.sensitivity(index).value for index, name in enumerate(labels.classes)
    }
    fields["brier"] = held_out.brier
    return fields
