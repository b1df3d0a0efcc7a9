"""The outcome of `patients fit`, in words, tables and JSON."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar

from cytorule.arrays import Floats
from cytorule.data.cohort import Roster
from cytorule.io.models.document import MODEL_FILE, encode, model_of_kind
from cytorule.io.outputs import Recogniser
from cytorule.patients.commands.fit import tables as fit_tables
from cytorule.patients.methods.lasso import LassoAccount
from cytorule.patients.methods.training import Method
from cytorule.patients.model import PatientModel
from cytorule.patients.validation.confounders import Confounder
from cytorule.patients.validation.cross_validation import Estimate, HeldOut, Permutations
from cytorule.patients.validation.panel import Panel
from cytorule.result import FolderResult, Provenance, Result, Table
from cytorule.wording import joined, percent

FEW_SUBJECTS = 10  # in a class
MOST_NAMED = 6  # markers in the headline
BATCH_LOSS = 0.05  # of AUC, or in error


@dataclass(frozen=True, eq=False, repr=False)
class PatientFit(FolderResult):
    """A model fitted to all samples, and figures from models that never saw the subject they scored.

    `held_out` pools `repeats` rounds of stratified `folds`-fold cross-validation by subject, each of which
    chose its controls, features, scaling, λ, probabilities and cutoff afresh. `across_batches` does the same
    with whole batches left out. `values` holds the samples of `roster` by `model.features`.
    """

    model: PatientModel
    method: Method
    roster: Roster
    values: Floats
    held_out: HeldOut
    folds: int
    repeats: int
    across_batches: HeldOut | None
    permutations: Permutations
    confounders: tuple[Confounder, ...]
    panel: Panel
    lasso: LassoAccount | None  # for two classes
    notes: tuple[str, ...]
    provenance: Provenance

    command: ClassVar[str] = "patients fit"
    outputs: ClassVar[Mapping[str, Recogniser]] = {MODEL_FILE: model_of_kind("patients")}

    def headline(self) -> str:
        figures, classes = self._in_words(self.held_out), self.model.classes
        task = f"{classes[1]} from {classes[0]}" if len(classes) == 2 else f"the {len(classes)} classes apart"
        if not self.permutations.signal:
            return (
                f"There is no evidence that these data tell {task} "
                f"(permutation p = {self.permutations.p:.2g}). On held-out subjects: {figures}."
            )
        suspects = [confounder.name for confounder in self.confounders if confounder.serious]
        small, more = self.panel.small, ""
        if suspects:
            more = f" This may reflect the {suspects[0]} and not the diagnosis."
        elif self.panel.chosen:
            named = f": {joined(small)}" if len(small) <= MOST_NAMED else ""
            more = f" A panel of {len(small)} of the {len(self.panel.markers):,} markers does about as well{named}."
        return f"Tells {task} on held-out subjects with {figures}.{more}"

    def _in_words(self, held_out: HeldOut) -> str:
        """With a stated aim, the share of wrong calls in this study's mix of classes would mislead."""
        auc = f"AUC {held_out.auc.value:.3f}"
        limits = f"{held_out.auc.lower:.2f} to {held_out.auc.upper:.2f}"
        if not self.method.aim.stated:
            error = held_out.error
            return f"{auc} (95% interval {limits}), with {percent(error.value)} of calls wrong ({_limits(error)})"
        rates = [
            f"{title[0].lower()}{title[1:]} {percent(rate.value)} ({'95% interval ' * (at == 0)}{_limits(rate)})"
            for at, (title, rate) in enumerate(held_out.rates.items())
        ]
        return joined([*rates, f"{auc} ({limits})"])

    def attention(self) -> list[str]:
        found = [
            f"The {c.name} alone predicts the label (it explains {percent(c.explained)} of its variance, p = "
            f"{c.p:.2g}). The classifier may have learnt how the samples were run."
            for c in self.confounders
            if c.serious
        ]
        found += self._batch_warnings()
        if not self.permutations.signal:
            found.append("Shuffled labels often did as well. Do not rely on this model or on its markers.")
        counts = self.held_out.labels.subject_counts()
        if counts.min() < FEW_SUBJECTS:
            found.append(
                f"Only {counts.min()} subjects are labelled {self.model.classes[counts.argmin()]}. Go by the "
                "intervals, and confirm on new subjects."
            )
        brier, baseline = self.held_out.brier
        if self.permutations.signal and brier > baseline:
            found.append(
                f"The held-out probabilities are worse than the class shares alone (Brier score {brier:.3f} "
                f"against {baseline:.3f}). Use the calls, not the probabilities."
            )
        return [*found, *self._aim_warnings(), *self.notes]

    def _batch_warnings(self) -> list[str]:
        across, within = self.across_batches, self.held_out
        if across is None:
            several = len(set(self.roster.batches or ())) > 1
            reason = "leaving one out, with its subjects, leaves a class with no samples"
            return [f"The batches could not be checked against one another: {reason}."] if several else []
        losses = [across.error.value - within.error.value]
        if self.method.aim.stated:
            losses = [rate.value - across.rates[title].value for title, rate in within.rates.items()]
        if max(within.auc.value - across.auc.value, *losses) <= BATCH_LOSS:
            return []
        return [
            f"On a batch that it has not seen, the classifier does worse: {self._in_words(across)}. "
            "Expect that of a new batch."
        ]

    def _aim_warnings(self) -> list[str]:
        target = self.method.aim.min_sensitivity
        if target is None:
            return [
                f"Only {percent(share)} of held-out {name} samples were called {name}. If missing them matters "
                "more than other errors, say so with --cost."
                for k, name in enumerate(self.model.classes)
                if self.permutations.signal and (share := self.held_out.sensitivity(k).value) < 0.5
            ]
        found = self.held_out.sensitivity(len(self.model.classes) - 1)
        return [
            f"The cutoff aims at a sensitivity of {percent(target)} on average, without a guarantee. "
            f"Held out, it was {percent(found.value)} ({_limits(found)})."
        ]

    def tables(self) -> list[Table]:
        own = fit_tables.tables(
            self.model, self.method.aim, self.roster, self.held_out, self.across_batches, self.panel
        )
        checks = fit_tables.checks(self.permutations, self.confounders)
        return [*own[:4], checks, *(self.lasso.tables() if self.lasso else ()), *own[4:]]

    def contents(self) -> dict[str, bytes]:
        return {MODEL_FILE: encode(self.model)}

    def fields(self) -> dict[str, Any]:
        panel, decision, named = self.panel, self.model.decision, self.held_out.labels.named
        found = {
            "method": self.method.name,
            "classes": self.model.classes,
            "positive": self.model.positive if named else None,
            "samples": len(self.roster.samples),
            "subjects": len(set(self.roster.subjects)),
            "features": len(self.model.features),
            "held_out": {**_figures(self.held_out), "folds": self.folds, "repeats": self.repeats},
            "across_batches": _figures(self.across_batches) if self.across_batches else None,
            "permutation": {
                "p": self.permutations.p,
                "signal": self.permutations.signal,
                "shuffles": len(self.permutations.null_aucs),
            },
            "confounders": [{**asdict(c), "serious": c.serious} for c in self.confounders],
            "prevalence": float(decision.priors[-1]) if named else None,
            "cutoff": decision.cutoff,
            "panel": {
                "markers": panel.small,
                "options": panel.options,
                "chosen": panel.chosen,
                "steps": [asdict(step) for step in panel.steps],
                "selected": dict(zip(panel.names, panel.selected.tolist(), strict=True)),
            },
            "attention": self.attention(),
        }
        if self.lasso:
            chosen = self.lasso.chosen
            weights = zip(self.model.features, chosen.coefficients.tolist(), strict=True)
            found |= {
                "select": self.method.select,
                "log10_lambda": chosen.log10_lambda,
                "intercept": chosen.intercept,
                "coefficients": {feature.name: weight for feature, weight in weights if weight},
            }
        return found

    def brief_tables(self) -> list[Table]:
        """The lasso's tables take seconds, and without signal a panel means nothing."""
        tables = Result.brief_tables(replace(self, lasso=None))
        return [table for table in tables if self.permutations.signal or table.key != "panel"]


def _limits(share: Estimate) -> str:
    return f"{percent(share.lower)} to {percent(share.upper)}"


def _figures(held_out: HeldOut) -> dict[str, Any]:
    labels = held_out.labels
    estimates = {"auc": held_out.auc, "error": held_out.error}
    if labels.positive is not None:
        estimates |= {
            "sensitivity": held_out.sensitivity(labels.positive),
            "specificity": held_out.specificity,
        }
    found: dict[str, Any] = {}
    for name, estimate in estimates.items():
        found |= {name: estimate.value, f"{name}_interval": [estimate.lower, estimate.upper]}
    by_class = {name: held_out.sensitivity(k).value for k, name in enumerate(labels.classes)}
    return found | {"sensitivities": by_class, "brier": held_out.brier[0]}
