"""Flags for a file on which the rule is expected to lose yield or to leak, and a note on harmless moves."""

import math
from dataclasses import dataclass

import numpy as np

from cytorule.arrays import Floats, Mask
from cytorule.cells.commands.apply.forecast import Forecast
from cytorule.cells.model import CellModel
from cytorule.face import command, option
from cytorule.findings import Finding
from cytorule.labelled.events import cells_of
from cytorule.numerics.mixtures.prevalence import TINY, Z, odds_times
from cytorule.preprocessing.scales import Corrected
from cytorule.wording import joined, listing, percent

# Harm is a yield that falls by ten points, or a leak of three times the limit. A forecast tends to fall short
# of the true change, so the flags are raised earlier, once even its more hopeful limit passes these.
YIELD_FALL = 0.04
LEAK_FACTOR = 1.5
LEAK_RISE = 0.06  # is flagged whatever the limit
PARENT_FALL = 0.1  # of the share of events in the parent gate
USUAL_LIMIT = 0.01  # stands in for the limit of a rule that has none, unless its own leak is higher

LOG_ODDS_PER_SD = 2.0  # how a class's share beyond a cut answers to a shift, for shares of about 10%
PRIOR_EVENTS = 10  # a cluster with few events is held near the others' moves, as if it had this many more
SMALLEST_SHARE = 0.001  # that the saved cells can measure

# Once this share of a side is forecast to change sides, an estimate would rest on the forecast alone.
GROSS_CHANGE = 0.3

# Moves of a channel's mean, in standard deviations within a class.
SLIGHT_MOVE = 0.1  # smaller ones are found between draws from one tube
PARENT_MOVE = 0.25  # takes a few more of each hundred cells out of a gate that is drawn closely around them
NOTED_MOVE = 0.5  # smaller ones are hard to see on a dot plot
SUSPECTS = 4  # the channels that moved most, which are tried one at a time as the cause of a flag


@dataclass(frozen=True)
class Outlook:
    """The share of some classes that is kept: among held-out training cells, and as forecast for a file."""

    classes: Mask
    then: float
    now: float
    lower: float  # the limits of `now`, which is unsure if few events of these classes were followed
    upper: float


@dataclass(frozen=True)
class ParentShare:
    """The share of events in the parent gate, in training and in a file."""

    then: float
    now: float
    channels: list[int] | None  # the rule's channels on which the gate is drawn; None if it has any other


def calibrate_advice() -> str:
    return f"{command('cells calibrate')} with {option('sample')} can move the rule to this file"


def control_advice(model: CellModel) -> str:
    """Return a clause that names the control tube which would settle a doubt."""
    unwanted = cells_of([name for name in model.classes if name not in model.keep], "the unwanted cells")
    return f"run a control tube of {unwanted} today, and give it to {command('cells calibrate')}"


def leak_limit(model: CellModel, leak: Outlook) -> float:
    """Return the limit on the leak of one class or, for a rule without limits, what stands in for it."""
    limits = model.guarantee and model.guarantee.max_leak
    if not limits:
        return max(leak.then, USUAL_LIMIT)
    return max(limits.get(name, 1) for name, one in zip(model.classes, leak.classes, strict=True) if one)


def outlook(model: CellModel, forecast: Forecast, classes: Mask) -> Outlook:
    """Return the outlook for some classes together, in the proportions that the file has them."""
    weights = (forecast.class_shares + TINY) * classes
    weights /= weights.sum()
    then = float(weights @ model.reference.kept(model.cutoff))
    now, biased = (
        min(max(then + float(weights @ each.change_in_kept), 0), 1)
        for each in (forecast, forecast.biased or forecast)
    )
    # Both errors are in log odds. The mean of n events has a standard error of 1 / √n SD.
    chance = LOG_ODDS_PER_SD * math.sqrt(weights**2 @ (1 / (forecast.class_events + PRIOR_EVENTS)))
    bias_left = _log_odds(biased) - _log_odds(now)  # the correction may be off by as much as its size
    factor = math.exp(math.hypot(Z * chance, bias_left))
    lower, upper = (float(odds_times(np.array(now), each)) for each in (1 / factor, factor))
    return Outlook(classes, then, now, lower, upper)


def _log_odds(share: float) -> float:
    return math.log((share + SMALLEST_SHARE) / (1 - share + SMALLEST_SHARE))


def findings(model: CellModel, forecast: Forecast, parent: ParentShare | None) -> list[Finding]:
    """Return a flag if the yield is forecast to fall and one if the leak is to rise, or else a note on moves."""
    found = [] if parent is None else _leaving_parent(model, forecast, parent)
    yield_ = outlook(model, forecast, model.wanted)
    if yield_.then - yield_.upper > YIELD_FALL:
        found.append(_flag("yield_falls", "the yield may fall", model, forecast, yield_))
    # A limit holds for each unwanted class by itself.
    each = model.guarantee is not None and model.guarantee.max_leak is not None
    groups = np.eye(len(model.classes), dtype=bool)[~model.wanted] if each else [~model.wanted]
    leaks = [outlook(model, forecast, classes) for classes in groups]
    worst = max(leaks, key=lambda leak: leak.lower / leak_limit(model, leak))
    tolerated = min(LEAK_FACTOR * max(leak_limit(model, worst), worst.then), worst.then + LEAK_RISE)
    if worst.lower > tolerated:
        which = cells_of(np.array(model.classes)[worst.classes].tolist(), "unwanted cells")
        found.append(_flag("leak_rises", f"the leak of {which} may rise", model, forecast, worst))
    return found or _harmless_moves(model, forecast)


def _leaving_parent(model: CellModel, forecast: Forecast, parent: ParentShare) -> list[Finding]:
    """Flag a parent gate that holds fewer events, unless its channels show that the cells have stayed in place.

    More debris also lowers the share, and does no harm.
    """
    if parent.now > parent.then * (1 - PARENT_FALL - 0.5 * Z / forecast.events**0.5):
        return []
    moved, names = _moved(model, forecast, PARENT_MOVE), model.preprocessing.names
    own = {name: words for name, words in moved.items() if names.index(name) in (parent.channels or [])}
    if parent.channels is not None and not own:
        return []
    cause = f"{listing(own.values(), 4)} than in training, and " if own else ""
    message = (
        f"{cause}the parent gate holds {percent(parent.now)} of the events, against {percent(parent.then)} in "
        f"training, so wanted cells may have left it; {calibrate_advice()}"
    )
    return [Finding("leaving_parent_gate", "flag", message, channel=next(iter(own), None))]


def _flag(code: str, what: str, model: CellModel, forecast: Forecast, change: Outlook) -> Finding:
    causes = _causes(model, forecast, change)
    harm = f"{what} from {percent(change.then)} to about {percent(float(f'{change.now:.2g}'))}"
    if not causes:
        message = f"{harm}, as more of the cells lie near the cutoff; {control_advice(model)}"
        return Finding(code, "flag", message)
    message = f"{joined(causes.values())} than in training, so {harm}; {calibrate_advice()}"
    if change.now > change.then:
        message += ", but only a control tube can bound the leak again"
    return Finding(code, "flag", message, channel=next(iter(causes)))


def _causes(model: CellModel, forecast: Forecast, change: Outlook) -> dict[str, str]:
    """Return words by channel, worst first, for the moves that alone do at least a quarter of the harm."""
    cells = forecast.cells
    rows = np.flatnonzero(change.classes[cells.classes])
    was_kept = cells.scores[rows] > model.cutoff
    rises = change.now > change.then
    crossed = rows[(was_kept != rises) & ((forecast.scores[rows] > model.cutoff) == rises)]
    weights = cells.weights[crossed]
    if weights.sum() < abs(change.now - change.then) / 4:
        return {}
    values, moves = cells.values[crossed], forecast.moves[crossed]
    mean_move = weights @ moves / cells.clusters.unit
    suspects = np.argsort(-np.abs(mean_move))[:SUSPECTS]
    alone = np.eye(values.shape[1])[suspects, None] * moves + values  # suspects by cells by channels
    is_kept = model.rule.score(alone.reshape(-1, values.shape[1])).reshape(len(suspects), -1) > model.cutoff
    blame = (is_kept == rises) @ weights / weights.sum()
    guilty = [suspects[k] for k in np.argsort(-blame, kind="stable") if blame[k] >= min(0.25, blame.max())]
    return _in_words(model, guilty, mean_move)


def is_gross(model: CellModel, forecast: Forecast, classes: Mask) -> bool:
    """Say whether so much of one side is forecast to cross the cutoff that the forecast itself is in doubt."""
    side = outlook(model, forecast, classes)
    return max(side.lower - side.then, side.then - side.upper) > GROSS_CHANGE


def any_drift(model: CellModel, forecast: Forecast) -> Finding | None:
    """Return a flag if any channel has moved by more than chance and the differences between like tubes.

    A drift that was undone without labels still counts, since one class may have been moved onto the other.
    """
    if words := _moved(model, forecast, max(SLIGHT_MOVE, 2 * Z / forecast.events**0.5)):
        channels, cause = list(words), f"{listing(words.values(), 4)} than in training"
    elif channels := _moved_without_controls(model):
        cause = f"the rule was moved to an unlabelled sample in {listing(channels, 4)}"
    else:
        return None
    message = (
        f"{cause}, and the classes overlap so much that one may now pass for the other; run control tubes of "
        f"both today, and give them to {command('cells calibrate')}"
    )
    return Finding("drift", "flag", message, channel=channels[0])


def _moved_without_controls(model: CellModel) -> list[str]:
    """Return the channels that a calibration moved, unless a control tube of every class showed where each went."""
    if model.calibration is None or model.has_every_control:
        return []
    steps = model.preprocessing
    return [
        name for name, scale in zip(steps.names, steps.scales, strict=True) if isinstance(scale, Corrected)
    ]


def _harmless_moves(model: CellModel, forecast: Forecast) -> list[Finding]:
    words = _moved(model, forecast, max(NOTED_MOVE, 2 * Z / forecast.events**0.5))
    if not words:
        return []
    message = f"{listing(words.values(), 4)} than in training; this should matter little to the rule"
    return [Finding("harmless_drift", "note", message, channel=next(iter(words)))]


def _moved(model: CellModel, forecast: Forecast, least: float) -> dict[str, str]:
    """Return words by channel, largest move first, for those whose mean has moved by more than `least`."""
    mean_move = forecast.mean_move
    return _in_words(
        model, [j for j in np.argsort(-np.abs(mean_move)) if abs(mean_move[j]) > least], mean_move
    )


def _in_words(model: CellModel, channels: list[int], move: Floats) -> dict[str, str]:
    names = model.preprocessing.names
    return {names[j]: f"{names[j]} is {'brighter' if move[j] > 0 else 'dimmer'}" for j in channels}
