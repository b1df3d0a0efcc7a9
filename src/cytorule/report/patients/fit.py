"""The report of `patients fit`: which figures it has, and its paragraph on methods."""

from collections.abc import Iterator

import numpy as np

from cytorule.patients.commands.fit.result import PatientFit
from cytorule.patients.commands.fit.wording import auc_title, lower_first, percent_limits
from cytorule.patients.rules import SharesRule
from cytorule.report.charts import Chart, class_colours
from cytorule.report.patients import marker_charts, population_charts, validation_charts
from cytorule.report.patients.wording import (
    DEFAULT_METHOD,
    POPULATIONS_METHOD,
    SHARES_METHOD,
    criterion_name,
    features_sentence,
    lasso_sentence,
    reading_sentences,
)
from cytorule.report.wording import PROGRAM, census
from cytorule.wording import counted, joined, percent

TITLE = "A classifier for patients"


def charts(result: PatientFit) -> Iterator[Chart]:
    """Yield the figures, the most useful first."""
    colours = class_colours(name != result.model.positive for name in result.model.classes)
    yield validation_charts.performance(result.held_out, result.tested, result.permutations, colours)
    yield from population_charts.study_charts(result.explanation, colours)
    yield validation_charts.samples(result.held_out, colours)
    yield marker_charts.markers(result.panel, sparse=result.method.name == "lasso")
    if len(result.panel.steps) > 1:
        yield validation_charts.smaller_panels(result.panel)
    if result.lasso:
        yield marker_charts.lasso_path(result.lasso)


def methods(result: PatientFit) -> str:
    """Return a paragraph for the methods section of a paper."""
    model, roster = result.model, result.roster
    classes = census(model.classes, np.bincount(result.held_out.labels.class_of))
    samples, subjects = counted(len(roster.samples), "sample"), counted(len(set(roster.subjects)), "subject")
    sentences = [
        f"{samples} ({classes}) from {subjects} were analysed with {PROGRAM}.",
        *reading_sentences(model.tubes),
        features_sentence(len(model.features), model.kinds),
        *_classifier_sentences(result),
        *_validation_sentences(result),
    ]
    if result.explanation.searched:
        sentences.append(POPULATIONS_METHOD)
    return " ".join(sentences)


def _classifier_sentences(result: PatientFit) -> list[str]:
    model, lasso = result.model, result.method.lasso
    if result.method.name == "lasso":
        criterion = criterion_name(lasso.select, lasso)
        chosen = f" (log₁₀ λ = {result.lasso.chosen.log10_lambda:g})" if result.lasso else ""
        sentences = [lasso_sentence(lasso), f"The penalty was chosen by {criterion}{chosen}."]
    else:
        sentences = [f"The classifier was {DEFAULT_METHOD}."]
        if isinstance(model.rule, SharesRule):
            sentences.append(SHARES_METHOD)
    if len(model.classes) > 2:
        sentences.append("Each class was fitted against the rest.")
    if not result.lasso:
        sentences.append("Scores were turned into probabilities by a logistic fit to cross-validated scores.")
    if model.decision.cutoff is not None:
        sentences.append(
            f"A sample is called {model.positive} from a probability of {model.decision.cutoff:.3g}, at a "
            f"prevalence of {percent(model.decision.priors[-1])}."
        )
    return sentences


def _validation_sentences(result: PatientFit) -> list[str]:
    held_out, test = result.held_out, result.permutations
    auc = result.tested.auc
    shares = held_out.rates if result.method.aim.stated else {"Error": held_out.error}
    calls = joined(
        f"{lower_first(title)} {percent(share.value)} ({percent_limits(share)})"
        for title, share in shares.items()
    )
    sentences = [
        f"Performance was estimated by {counted(result.repeats, 'repeat')} of stratified {result.folds}-fold "
        "cross-validation that kept each subject's samples together and repeated every step that uses the labels "
        "within each fold.",
        f"The {auc_title(result.tested.labels)}, averaged over the repeats, was {auc.value:.3f} (95% interval "
        f"{auc.lower:.2f} to {auc.upper:.2f}; Newcombe 2006, widened for cross-validation).",
        f"The calls had {calls}, with Clopper–Pearson intervals widened likewise.",
        "All intervals were based on the number of subjects.",
    ]
    if result.tested is not held_out:
        sentences.append(
            "For the AUC and the test of signal, each subject's mean was subtracted from its samples' features. The "
            "calls were made without that."
        )
    if result.model.gaps:
        sentences.append("Missing values were filled in with the training medians of each fold.")
    if result.across_batches:
        sentences.append("Whole batches were also left out in turn, and their own AUCs combined.")
    kept = ["subjects", "batches"] if held_out.labels.design.batch_columns else ["subjects"]
    if result.covariates:
        names = joined(result.covariates.names)
        sentences.append(
            f"For the test of signal, scores were adjusted for {names} by analysis of covariance."
        )
        kept.append(f"label's dependence on {names} (Berrett et al. 2020)")
    sentences.append(
        f"The cross-validation was repeated on {len(test.null_aucs)} shuffles of the labels that respected the "
        f"{joined(kept)} ({test})."
    )
    sentences.append(
        "Tubes and then markers were dropped in order of their weight, within each fold, for as long as a "
        f"one-sided 95% bound kept the panel {result.panel.tolerance}."
    )
    return sentences
