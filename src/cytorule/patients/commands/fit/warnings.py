"""What the validation gives reason to warn of, now and with every later prediction."""

from collections.abc import Sequence

from cytorule.data.cohort import Roster
from cytorule.face import option
from cytorule.findings import Finding
from cytorule.patients.commands.fit.wording import auc_in_words, calls_in_words, percent_limits
from cytorule.patients.labels import Labels
from cytorule.patients.methods.aim import Aim
from cytorule.patients.methods.lasso_comparison import LassoComparison
from cytorule.patients.validation.comparisons import can_compare, information
from cytorule.patients.validation.held_out import HeldOut
from cytorule.patients.validation.permutation import PermutationTest
from cytorule.qc.confounders import Confounder
from cytorule.wording import joined, percent

# With fewer subjects than this in a class, one more wrong call moves its sensitivity by over ten points.
FEW_SUBJECTS = 10
# A loss of AUC or of right calls on an unseen batch that is worth a warning. Smaller ones arise just from
# training on fewer samples.
BATCH_LOSS = 0.05
# If batches and covariates leave less than this share of the label's variance, a real effect will often be missed.
LITTLE_INFORMATION = 0.25


def model_warnings(
    held_out: HeldOut, test: PermutationTest, confounders: Sequence[Confounder], lasso: LassoComparison | None
) -> list[Finding]:
    """Return the warnings that are saved with the model."""
    warnings = []
    for confounder in confounders:
        if confounder.serious:
            message = f"When this model was fitted, the {confounder.name} alone predicted the label."
            warnings.append(Finding("confounded", "warning", message))
    if not test.signal:
        rivals = joined(["chance", *_allowed_for(held_out.labels)])
        message = f"When this model was fitted, it did no better than {rivals} ({test})."
        warnings.append(Finding("no_signal", "warning", message))
    barely_penalised = lasso is not None and lasso.chosen.at_end
    if barely_penalised or held_out.brier > held_out.baseline_brier:
        message = "This model's probabilities are more extreme than its data warrant."
        warnings.append(Finding("overconfident_probabilities", "warning", message))
    return warnings


def _allowed_for(labels: Labels) -> list[str]:
    """Return what may give a high AUC without any signal, as "the batches" or "Age"."""
    design = labels.design
    return [*(["the batches"] if design.batch_columns else []), *design.covariate_columns]


def subject_notes(roster: Roster) -> list[Finding]:
    """Say what was taken as a subject."""
    if roster.subject_columns is None and not roster.has_subjects:
        message = "Each sample was taken as a subject of its own, since no column names the subjects."
    elif roster.subject_columns == ():
        message = "Each sample was taken as a subject of its own, as you said."
    else:
        source = joined(f"'{heading}'" for heading in roster.subject_columns or ["subject"])
        message = f"Subjects are taken from {source}: {len(set(roster.subjects))} for {len(roster.samples)} samples."
    return [Finding("subject_column", "note", message, parameter="columns")]


def design_findings(labels: Labels) -> list[Finding]:
    """Say what was allowed for, and warn if the batches and covariates leave few cases and controls that are alike."""
    design = labels.design
    names = [*design.batch_columns, *design.covariate_columns]
    left = max(information(target, labels, adjusted=True) for target in labels.targets())
    notes = []
    if design.batch_columns:
        message = (
            f"Samples were compared only within {design.batch_of.max() + 1} batches (from the "
            f"{joined(design.batch_columns)}). If that cannot affect the cells, give "
            f"{option('columns', {'batch': 'none'})}."
        )
        notes.append(Finding("compared_within_batches", "note", message, parameter="columns"))
    if not names or left >= LITTLE_INFORMATION:
        return notes
    if can_compare(labels):
        message = (
            f"The classes differ so much in {joined(names)} that few of their samples can be compared fairly."
        )
    else:
        message = "No batch holds two classes, so its effect cannot be told from theirs."
    message += " A real effect could be missed. Add cases and controls that are alike in this, and run them together."
    return [Finding("classes_do_not_overlap", "warning", message), *notes]


def confounder_warnings(confounders: Sequence[Confounder], unexplained: Sequence[str]) -> list[Finding]:
    """Warn of each technical covariate that predicts the label by itself, even within batches if `unexplained`."""
    warnings = []
    for confounder in confounders:
        if confounder.serious:
            message = (
                f"The {confounder.name} alone predicts the label (it explains {percent(confounder.explained)} of "
                f"its variance, p = {confounder.p:.2g}). The classifier may have learnt how the samples were run."
            )
            if confounder.name not in unexplained:
                message += (
                    " The AUC and the test for signal allow for this, but the error and the calls do not."
                )
            warnings.append(Finding("confounded", "warning", message))
    return warnings


def batch_warnings(within: HeldOut, across: HeldOut | None, aim: Aim) -> list[Finding]:
    """Warn if the classifier does worse on an unseen batch, or if that could not be measured."""
    if not within.labels.design.batch_of.any():
        return []
    if across is None:
        message = (
            "The batches could not be checked against one another: that needs two classes in one batch, and "
            "every class left when any batch is left out with its subjects."
        )
        return [Finding("batches_not_checked", "warning", message)]
    if aim.stated:
        calls_lost = max(rate.value - across.rates[title].value for title, rate in within.rates.items())
    else:
        calls_lost = across.error.value - within.error.value
    worse = []
    if within.auc.value - across.auc.value > BATCH_LOSS:
        worse.append(f"AUC {auc_in_words(across.auc)}")
    if calls_lost > BATCH_LOSS:
        worse.append(calls_in_words(across, aim))
    if not worse:
        return []
    message = (
        f"On a batch that it has not seen, the classifier does worse: {', and '.join(worse)}. "
        "A new batch is likelier to be like that."
    )
    return [Finding("worse_on_new_batch", "warning", message)]


def signal_warnings(held_out: HeldOut, test: PermutationTest) -> list[Finding]:
    """Warn if there is no signal, or if there is and the probabilities are poor all the same."""
    if not test.signal:
        rivals = _allowed_for(held_out.labels)
        doubt = f"Chance, or an effect of {joined(rivals)}," if rivals else "Chance"
        message = f"{doubt} cannot be ruled out. Do not rely on this model or on its markers."
        return [Finding("no_signal", "warning", message)]
    if held_out.brier > held_out.baseline_brier:
        message = (
            f"The held-out probabilities are worse than the class shares alone (Brier score {held_out.brier:.3f} "
            f"against {held_out.baseline_brier:.3f}). Use the calls, not the probabilities."
        )
        return [Finding("overconfident_probabilities", "warning", message)]
    return []


def pair_warnings(held_out: HeldOut, tested: HeldOut, test: PermutationTest) -> list[Finding]:
    """Warn if an effect that is found within pairs does not show in single samples."""
    if tested is held_out or not test.signal or held_out.unstratified_auc.lower > 0.5:
        return []
    message = (
        "The effect was shown only between samples of one subject. Calls on single samples are not shown to be "
        "better than chance."
    )
    return [Finding("effect_only_within_pairs", "warning", message)]


def size_warnings(labels: Labels) -> list[Finding]:
    """Warn if the smallest class has few subjects."""
    subjects = labels.subject_counts()
    if subjects.min() >= FEW_SUBJECTS:
        return []
    message = (
        f"Only {subjects.min()} subjects are labelled {labels.classes[subjects.argmin()]}. Go by the intervals, "
        "and confirm on new subjects."
    )
    return [Finding("few_subjects", "warning", message)]


def sensitivity_findings(held_out: HeldOut, test: PermutationTest, aim: Aim) -> list[Finding]:
    """Say how a stated sensitivity held up, or else warn of each class that is missed more often than not."""
    classes = held_out.labels.classes
    if aim.min_sensitivity is not None:
        reached = held_out.sensitivity(len(classes) - 1)
        message = (
            f"The cutoff aims at a sensitivity of {percent(aim.min_sensitivity)} on average, without a guarantee. "
            f"Held out, it was {percent(reached.value)} ({percent_limits(reached)})."
        )
        return [Finding("sensitivity_on_average", "note", message, parameter="min_sensitivity")]
    if not test.signal:
        return []
    warnings = []
    for index, name in enumerate(classes):
        caught = held_out.sensitivity(index).value
        if caught < 0.5:
            message = (
                f"Only {percent(caught)} of held-out {name} samples were called {name}. If missing them matters "
                f"more than other errors, say so with {option('costs')}."
            )
            warnings.append(Finding("class_often_missed", "warning", message, parameter="costs"))
    return warnings
