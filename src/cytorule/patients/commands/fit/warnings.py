"""What the validation gives reason to warn of, now and with every later prediction."""

from collections.abc import Sequence

from cytorule.data.cohort import Roster
from cytorule.face import option
from cytorule.findings import Finding
from cytorule.patients.commands.fit.wording import figures_in_words, percent_limits
from cytorule.patients.labels import Labels
from cytorule.patients.methods.aim import Aim
from cytorule.patients.methods.lasso_comparison import LassoComparison
from cytorule.patients.validation.held_out import HeldOut
from cytorule.patients.validation.permutation import PermutationTest
from cytorule.qc.confounders import Confounder
from cytorule.wording import percent

# With fewer subjects than this in a class, one more wrong call moves its sensitivity by over ten points.
FEW_SUBJECTS = 10
# A loss of AUC or of right calls on an unseen batch that is worth a warning. Smaller ones arise just from
# training on fewer samples.
BATCH_LOSS = 0.05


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
        message = f"When this model was fitted, it did no better than chance (p = {test.p:.2g})."
        warnings.append(Finding("no_signal", "warning", message))
    barely_penalised = lasso is not None and lasso.chosen.at_end
    if barely_penalised or held_out.brier > held_out.baseline_brier:
        message = "This model's probabilities are more extreme than its data warrant."
        warnings.append(Finding("overconfident_probabilities", "warning", message))
    return warnings


def confounder_warnings(confounders: Sequence[Confounder]) -> list[Finding]:
    """Warn of each technical covariate that predicts the label by itself."""
    warnings = []
    for confounder in confounders:
        if confounder.serious:
            message = (
                f"The {confounder.name} alone predicts the label (it explains {percent(confounder.explained)} of "
                f"its variance, p = {confounder.p:.2g}). The classifier may have learnt how the samples were run."
            )
            warnings.append(Finding("confounded", "warning", message))
    return warnings


def batch_warnings(roster: Roster, within: HeldOut, across: HeldOut | None, aim: Aim) -> list[Finding]:
    """Warn if the classifier does worse on an unseen batch, or if that could not be measured."""
    if roster.batches is None or len(set(roster.batches)) < 2:
        return []
    if across is None:
        message = (
            "The batches could not be checked against one another: leaving one out, with its subjects, leaves a "
            "class with no samples."
        )
        return [Finding("batches_not_checked", "warning", message)]
    losses = [within.auc.value - across.auc.value]
    if aim.stated:
        losses += [rate.value - across.rates[title].value for title, rate in within.rates.items()]
    else:
        losses.append(across.error.value - within.error.value)
    if max(losses) <= BATCH_LOSS:
        return []
    message = (
        f"On a batch that it has not seen, the classifier does worse: {figures_in_words(across, aim)}. "
        "Expect that of a new batch."
    )
    return [Finding("worse_on_new_batch", "warning", message)]


def signal_warnings(held_out: HeldOut, test: PermutationTest) -> list[Finding]:
    """Warn if there is no signal, or if there is and the probabilities are poor all the same."""
    if not test.signal:
        message = "Shuffled labels often did as well. Do not rely on this model or on its markers."
        return [Finding("no_signal", "warning", message)]
    if held_out.brier > held_out.baseline_brier:
        message = (
            f"The held-out probabilities are worse than the class shares alone (Brier score {held_out.brier:.3f} "
            f"against {held_out.baseline_brier:.3f}). Use the calls, not the probabilities."
        )
        return [Finding("overconfident_probabilities", "warning", message)]
    return []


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
