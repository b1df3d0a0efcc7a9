"""The figures and methods of `patients fit`."""

from collections.abc import Iterator
from dataclasses import astuple

import numpy as np

from cytorule.numerics import roc
from cytorule.patients.commands.fit.result import PatientFit
from cytorule.patients.methods.lasso import TITLES, LassoAccount
from cytorule.patients.validation.panel import Panel
from cytorule.report import charts as kit
from cytorule.report.charts import BLUE, DASHED, DOTTED, GREY, INK, ORANGE, RINGED, Chart
from cytorule.report.patients.wording import REFERENCED, criterion_name, features, lasso, reading
from cytorule.report.wording import PROGRAM, census, counted, excerpt
from cytorule.wording import joined, percent

MOST_MARKERS = 15


def charts(result: PatientFit) -> Iterator[Chart]:
    colours = kit.class_colours(name != result.model.positive for name in result.model.classes)
    yield _performance(result, colours)
    yield _samples(result, colours)
    yield _markers(result.panel, sparse=result.method.name == "lasso")
    if len(result.panel.steps) > 1:
        yield _reduction(result.panel)
    if result.lasso:
        yield _path(result.lasso)


def _performance(result: PatientFit, colours: list[str]) -> Chart:
    held, classes = result.held_out, result.model.classes
    heads = [1] if len(classes) == 2 else list(range(len(classes)))
    key = [(f"{kit.short(classes[k])} against the rest", {"color": colours[k]}) for k in heads[:9]]
    figure, (curves, calibration, null) = kit.panels(3, key=key if len(heads) > 1 else ())
    for k in heads:
        curve = roc.roc_curve(held.scored.scores[:, k], held.y == k).thinned()
        curves.plot(curve.false_positive, curve.true_positive, color=colours[k])
        called = held.scored.calls == k
        curves.plot(called[held.y != k].mean(), called[held.y == k].mean(), **kit.dot(INK), zorder=3)
    curves.set(title=f"ROC, AUC {held.auc.value:.3f}", xlabel="1 − specificity", ylabel="Sensitivity")
    samples, stated, true = np.array(held.calibration())[:, 2:].T
    calibration.plot(stated, true, color=BLUE, linewidth=1)
    calibration.scatter(stated, true, 10 + 160 * samples / samples.sum(), BLUE, zorder=3, clip_on=False)
    calibration.set(title="Calibration", xlabel="Stated probability", ylabel="Share that was true")
    for panel in (curves, calibration):
        panel.plot([0, 1], [0, 1], **DOTTED)
        panel.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))
        kit.as_percent(panel.xaxis)
        kit.as_percent(panel.yaxis)
    counts, edges = np.histogram(result.permutations.null_aucs, 20, (0, 1))
    kit.draw_histogram(null, counts.astype(float), edges, GREY)
    null.axvline(held.auc.value, color=ORANGE)
    null.set(
        title=f"Chance, p = {result.permutations.p:.2g}", xlabel="AUC", ylabel="Shuffles", ylim=(0, None)
    )
    kit.as_counts(null.yaxis)
    caption = (
        "Every sample was scored by models that never saw its subject. Left: the black point is where the calls "
        "are made. Middle: honest probabilities lie near the diagonal; larger points hold more samples. Right: "
        "the AUC with the true labels (line) beside those with shuffled labels."
    )
    return Chart("performance", "How well it does on held-out subjects", caption, figure)


def _samples(result: PatientFit, colours: list[str]) -> Chart:
    held, classes = result.held_out, result.model.classes
    y = held.labels.y
    wrong = held.called[np.arange(len(y)), y] <= 0.5
    key = [
        ("Called rightly", kit.dot(GREY)),
        ("Called wrongly in half the repeats or more", kit.dot(GREY, "x")),
    ]
    names = [f"{kit.short(name, 28)} ({np.sum(y == k):,})" for k, name in enumerate(classes)]
    figure, (panel,) = kit.panels(key=key, names=names, height=4)
    stated = held.probabilities[:, 1] if len(classes) == 2 else held.probabilities[np.arange(len(y)), y]
    for k, shade in enumerate(colours):
        kit.draw_swarm(panel, stated[(y == k) & ~wrong], k, kit.dot(shade))
        kit.draw_swarm(panel, stated[(y == k) & wrong], k, kit.dot(shade, "x"))
    subject = kit.short(classes[1]) if len(classes) == 2 else "the sample's own class"
    panel.set(xlim=(-0.02, 1.02), xlabel=f"Held-out probability of {subject}")
    caption = (
        "Each point is a sample, in the row of its label. Probabilities are averaged over the repeats, and are "
        "for this study's own mix of classes."
    )
    return Chart("probabilities", "Each sample, held out", caption, figure)


def _markers(panel: Panel, *, sparse: bool) -> Chart:
    order = np.lexsort((-panel.importance, ~panel.kept))[:MOST_MARKERS]
    order = order[np.argsort(-panel.importance[order], kind="stable")]
    shares = {"Weight in the score": panel.importance, "Kept in the small panel": panel.survived}
    shares |= {"Selected": panel.selected} if sparse else {}
    key = [("In the small panel", kit.dot(BLUE, "s")), ("Dropped", kit.dot("#b4bdc7", "s"))]
    figure, axes = kit.panels(len(shares), key=key, names=[panel.names[j] for j in order])
    for axis, (title, values) in zip(axes, shares.items(), strict=True):
        axis.barh(range(len(order)), values[order], 0.65, color=np.where(panel.kept[order], BLUE, "#b4bdc7"))
        axis.set(title=title, xlabel="Share of the folds")
        kit.as_percent(axis.xaxis)
    axes[0].set_xlabel("Share of the score's spread")
    for axis in axes[1:]:
        axis.set_xlim(0, 1)
    caption = (
        "The more folds keep a marker, the less it owes to a few subjects; one that few keep may stand in for another."
        + excerpt(len(order), len(panel.markers), "markers")
    )
    return Chart("markers", "Which markers matter", caption, figure)


def _reduction(panel: Panel) -> Chart:
    chosen = panel.steps[panel.chosen]
    curves = {"AUC": [step.auc for step in panel.steps], **panel.figures}
    key = [("Whole tubes dropped", kit.series(2)), ("Markers dropped", kit.series(0))]
    # Markers are dropped from the best set of tubes, so the count rises again where that begins.
    tubed = np.cumprod([step.tubes == panel.steps[0].tubes - at for at, step in enumerate(panel.steps)]) > 0
    figure, axes = kit.panels(
        len(curves), key=[*key[int(tubed.sum() == 1) :], ("Smallest as good", RINGED)], height=2
    )
    sizes = np.array([step.markers for step in panel.steps])
    tubed[0] = tubed.sum() > 1
    for axis, (title, values) in zip(axes, curves.items(), strict=True):
        axis.axhline(values[0], **DOTTED)
        axis.plot(sizes[tubed], np.array(values)[tubed], **key[0][1])
        axis.plot(sizes[~tubed], np.array(values)[~tubed], **key[1][1])
        axis.plot(chosen.markers, values[panel.chosen], **RINGED)
        axis.set(title=kit.short(title, 26), xlabel="Markers left")
        axis.set_ylim(np.clip(axis.get_ylim(), -0.005, 1.005).tolist())
        kit.as_counts(axis.xaxis)
        if sizes[0] > 15:
            axis.set_xscale("log", subs=[])
            ticks = [n for power in range(5) for step in (1, 2, 5) if (n := step * 10**power) <= sizes[0]]
            axis.set_xticks(ticks, map(str, ticks))
    for axis in axes[1:]:
        kit.as_percent(axis.yaxis)
    caption = (
        "Held-out figures; the dotted line is the whole panel's. A marker counts once in each tube. The ringed "
        f"panel has {counted(chosen.markers, 'marker')} in {counted(chosen.tubes, 'tube')}. It was picked from "
        "these curves, so its figures flatter it."
    )
    return Chart("panel", "How small the panel can be", caption, figure)


def _path(account: LassoAccount) -> Chart:
    x, names = account.log10_lambdas, list(account.selections)
    key = [(TITLES[name], kit.series(at)) for at, name in enumerate(names)]
    figure, axes = kit.panels(3, key=[*key, ("Saved", DASHED)])
    for name, (_, style) in zip(names, key, strict=True):
        one = account.selections[name]
        axes[name.endswith("bic")].plot(x, one.curve, **style, markevery=[one.index], linewidth=1.1, ms=6)
    axes[2].plot(x, account.sizes, color=GREY)
    kit.as_counts(axes[2].yaxis)
    titles = ("Estimates of error", "Information criteria", "Size of the model")
    for panel, title, label in zip(axes, titles, ("Criterion", "Criterion", "Features"), strict=True):
        panel.axvline(account.chosen.log10_lambda, **DASHED)
        panel.set(title=title, xlabel="log₁₀ λ", ylabel=label, xticks=[-8, -6, -4, -2, 0])
    caption = (
        f"Each criterion picks the penalty λ at its minimum (marked); the saved model is {TITLES[account.select]}'s. "
        "These minima are optimistic, and are not the classifier's error."
    )
    return Chart("path", "The criteria along the lasso path", caption, figure)


def methods(result: PatientFit) -> str:
    model, method, held = result.model, result.method, result.held_out
    labels = census(model.classes, np.bincount(held.labels.y))
    parts = [
        f"{counted(len(result.roster.samples), 'sample')} ({labels}) from "
        f"{counted(len(set(result.roster.subjects)), 'subject')} were analysed with {PROGRAM}."
    ]
    parts += reading(model.tubes)
    parts.append(features(len(model.features), model.kinds if model.tubes else ()))
    if method.name == "lasso":
        chosen = f" (log₁₀ λ = {result.lasso.chosen.log10_lambda:g})" if result.lasso else ""
        criterion = criterion_name(method.select, method.folding)
        parts.append(f"{lasso(method.alpha)} The penalty was chosen by {criterion}{chosen}.")
    else:
        parts.append(f"The classifier was {REFERENCED}.")
    if len(model.classes) > 2:
        parts.append("Each class was fitted against the rest.")
    if not result.lasso:
        parts.append("Scores were turned into probabilities by a logistic fit to cross-validated scores.")
    if model.decision.cutoff is not None:
        parts.append(
            f"A sample is called {model.positive} from a probability of {model.decision.cutoff:.3g}, at a "
            f"prevalence of {percent(model.decision.priors[-1])}."
        )
    return " ".join([*parts, _validation(result)])


def _validation(result: PatientFit) -> str:
    auc = "{:.3f} (95% interval {:.2f} to {:.2f}; Newcombe 2006, widened for cross-validation)".format(
        *astuple(result.held_out.auc)
    )
    held = result.held_out
    shares = joined(
        "{}{} {} ({} to {})".format(title[0].lower(), title[1:], *map(percent, astuple(share)))
        for title, share in (held.rates if result.method.aim.stated else {"Error": held.error}).items()
    )
    batches = " Whole batches were also left out in turn." if result.across_batches else ""
    return (
        f"Performance was estimated by {counted(result.repeats, 'repeat')} of stratified {result.folds}-fold "
        "cross-validation that kept each subject's samples together and repeated every step that uses the labels "
        f"within each fold. The pooled AUC was {auc}. The calls had {shares}, with Clopper–Pearson intervals "
        f"widened likewise. All intervals were based on the number of subjects.{batches} "
        f"The cross-validation was repeated on {len(result.permutations.null_aucs)} shuffles of "
        f"the labels that respected the subjects (p = {result.permutations.p:.2g}). Tubes and then markers were "
        "dropped in order of their weight, within each fold, to find the smallest panel "
        f"{result.panel.standard}."
    )
