"""`cells export`: a rule as gates or as a look-up table, read back and checked before anyone gets it."""

import os
from collections.abc import Callable
from contextlib import suppress

import numpy as np
from msgspec import structs

from cytorule import parallel
from cytorule.arrays import Mask, Values
from cytorule.cells.commands.apply.sorting import Sorting
from cytorule.cells.commands.export.gates import as_gates, model_axes
from cytorule.cells.commands.export.probes import Decision, decision, probes, stand_in
from cytorule.cells.commands.export.result import TITLES, Check, Export, Format, caveats
from cytorule.cells.model import CellModel
from cytorule.cells.rules import RiskRule
from cytorule.data.channels import channel_key
from cytorule.data.sample import Sample
from cytorule.data.spillover import COMPENSATED
from cytorule.errors import CytoruleError, unknown
from cytorule.gating import GateFile, Population
from cytorule.gating.axes import Signal
from cytorule.gating.clock import Clock
from cytorule.io.events import Source, read
from cytorule.io.models.document import given_model
from cytorule.preprocessing.defaults import TRANSFORMED, TRANSFORMED_TOP, looks_transformed
from cytorule.preprocessing.scales import Linear
from cytorule.result import Provenance
from cytorule.wording import listing

GLANCES = (4_000, 40_000, 400_000)  # events to compare with training; more for a rare parent gate


def export(model: CellModel | str | os.PathLike[str], *, to: Format, sample: Source | None = None) -> Export:
    """Return a rule, with its parent gate, in a form that other programs take, as the bytes `.document`.

    Parameters
    ----------
    model
        From `cells.fit` or `cytorule.load`, or the path of a model file.
    to
        "gatingml", "flowjo" or "lut". A rule that the format cannot hold is refused, with the routes that work.
    sample
        A file from the instrument that will sort. The export takes its channel names, and is checked on its
        events as well as on made-up ones beside the rule's boundary. It gets the flags of `cells.apply`.
    """
    model, inputs = given_model(model, CellModel)
    if to not in TITLES:
        raise unknown("format", to, TITLES)
    given = None if sample is None else read(sample, dataset=model.preprocessing.dataset)
    if given is not None and len(given.spans()) == 1:  # one read serves the probes and the check
        given = given.holding(given.values)
    notes: list[str] = []
    if model.parent and model.parent.clocked:
        model = structs.replace(model, parent=model.parent.timed(given or Clock()))
        notes.append(
            f"The time gate is written in seconds{f' of {given.name}' if given else ''}. FlowJo stretches "
            "each file's time a little, so in other files its limits differ slightly from the model's."
        )
    exact = decision(model, given or stand_in(model))  # refuses a file that lacks a channel
    transformed, flags = _transformed(model), tuple[str, ...]()
    if given is not None:
        if not given.events:
            raise CytoruleError(f"{given.name} has no events to check the export on. Give another --sample.")
        _refuse_raw(model, given, transformed)
        flags = _flags(model, given)
    if transformed:
        notes.append(
            f"The rule was learnt on {listing((model.preprocessing.names[j] for j in transformed), 4)} as already "
            "transformed, and the export is in those units. It selects the wrong cells in raw files and on a "
            "sorter; for those, fit the rule to the raw FCS files."
        )
    provenance = Provenance({"to": to}, [*inputs, given.path] if given and given.path else inputs)
    if to == "lut":
        document, checks = _table(exact, given)
        notes.append(
            "The table rounds against each event: a leak limit holds, and those lost come off the yield."
        )
        if given and given.kind != "fcs":
            notes.append(
                f"The table takes values as they are in {given.name}. For a sorter, give an FCS file."
            )
        gates = None
    else:
        try:
            document, gates, checks = _gates(exact, to, given)
        except ValueError as error:  # our refusals, and a parent gate that cannot be carried to another scale
            routes = "" if "--sample" in str(error) else f" {_routes(exact, to, given)}"
            raise CytoruleError(f"Not exported as {TITLES[to]}. {str(error).rstrip('.')}.{routes}") from None
        notes += caveats(gates, to, given)
    markers = {
        channel_key(c.name): c.label
        for c in (*model.preprocessing.channels, *exact.sample.channels)
        if c.label
    }
    return Export(to, document, gates, checks, flags, tuple(notes), markers, bool(transformed), provenance)


def _transformed(model: CellModel) -> list[int]:
    """Return the channels whose training values were already transformed, whatever --transform said."""
    pre, marks = model.preprocessing, model.reference.landmarks
    return [
        j
        for j, (channel, scale, why) in enumerate(zip(pre.channels, pre.scales, pre.reasons, strict=True))
        if why == TRANSFORMED or (isinstance(scale, Linear) and looks_transformed(channel, marks[j]))
    ]


def _refuse_raw(model: CellModel, sample: Sample, transformed: list[int]) -> None:
    if not transformed:
        return
    values = model.preprocessing.bind(sample).scaled(sample.preview(GLANCES[0]))[:, transformed]
    usual = np.abs(model.reference.landmarks[transformed]).max()
    found = np.quantile(np.nan_to_num(np.abs(values)), 0.99, axis=0).max()
    if found > 2 * max(usual, TRANSFORMED_TOP):
        raise CytoruleError(
            f"The rule was learnt on values that were already transformed (up to {usual:,.4g}), and {sample.name} "
            f"holds raw ones (up to {found:,.0f}), so the export would select the wrong cells. Fit the rule to "
            "the raw FCS files."
        )


def _flags(model: CellModel, sample: Sample) -> tuple[str, ...]:
    """Return the flags of `cells apply`, from events spread over the sample."""
    for most in GLANCES:
        events = sample.preview(most)
        sorting = Sorting(model, sample.holding(events))
        sorting.decide(events)
        found = sorting.account()
        if found.scored >= GLANCES[0] / 4 or sample.events <= most:
            break
    return found.flags


def _gates(exact: Decision, to: Format, given: Sample | None) -> tuple[bytes, Population, tuple[Check, ...]]:
    from cytorule.gating.flowjo.writer import workspace
    from cytorule.gating.gatingml.writer import gatingml

    sample, axes = exact.sample, model_axes(exact.model, exact.sample)
    population = as_gates(exact.model, axes)
    scales = {axis.signals[0]: axis.scale for axis in axes}
    if given:
        found = population.signals_in(sample).as_found
        if given.kind != "fcs":  # a table is taken as compensated, and an instrument's files will not be
            found |= {
                old: structs.replace(new, compensation="file")
                for old, new in found.items()
                if old.compensation == "file" and not COMPENSATED.match(new.name)
            }
        scales = {found[signal]: scale for signal, scale in scales.items() if signal in found}
        population = population.with_signals(found.__getitem__)
    trials = {**({sample.name: sample} if given else {}), "made up, near the edges": probes(exact)}
    if to == "gatingml":
        document = gatingml(population)
    else:
        document = workspace(population, sample, _ranges(population, list(trials.values())), scales)
    returned = GateFile(document, "The export").population("keep", sample)
    exported = returned.bind(sample)
    checks = tuple(_check(name, events, exact, exported) for name, events in trials.items())
    for check in checks:
        if check.lost or check.gained:
            raise CytoruleError(
                f"Read back, it differs from the model on {check.lost + check.gained:,} of {check.events:,} "
                f"events ({check.source})."
            )
    return document, returned, checks


def _check(
    name: str, sample: Sample, exact: Callable[[Values], Mask], exported: Callable[[Values], Mask]
) -> Check:
    def tally(span: tuple[int, int]) -> list[int]:
        block = sample.rows(*span)
        kept, selected = exact(block), exported(block)
        # No instrument measures NaN, and a gate cannot see it in a channel that it is not drawn on.
        gained = np.isfinite(block[selected & ~kept]).all(axis=1)
        return [int(np.count_nonzero(mask)) for mask in (kept, kept & ~selected, gained)]

    return Check(name, sample.events, *np.sum(parallel.run(tally, sample.spans()), axis=0).tolist())


def _ranges(population: Population, samples: list[Sample]) -> dict[Signal, tuple[float, float]]:
    """Return each signal's least and greatest value, reaching at least to the top of its channel."""
    found = population.signals_in(samples[0])
    tops = np.array([channel.scale_values(np.array(channel.range or 0)) for channel in samples[0].channels])
    ends = {signal: [0.0, tops[weights.argmax()]] for signal, weights in found.weights.items()}
    for block in (block for sample in samples for block in sample.blocks()):
        for signal, values in found.read(block)[0].items():
            ends[signal] += [values.min(), values.max()]
    return {signal: (float(min(values)), float(max(values))) for signal, values in ends.items()}


def _table(exact: Decision, given: Sample | None) -> tuple[bytes, tuple[Check, ...]]:
    from cytorule.cells.commands.export.lut.compiler import compile_lut, measurable
    from cytorule.cells.commands.export.lut.table import loads

    document, sample = compile_lut(exact.model, given).dumps(), given or measurable(exact.sample)
    table = loads(document, "The export").bind(sample)
    check = _check(given.name if given else "made up, spread as in training", sample, exact, table)
    # Beside the edges the table loses many events by design; it must never gain one.
    if gained := check.gained + _check("", measurable(probes(exact)), exact, table).gained:
        raise CytoruleError(
            f"Read back, the table keeps {gained:,} events that the model does not. {_routes(exact, 'lut', given)}"
        )
    return document, (check,)


def _routes(exact: Decision, refused: Format, given: Sample | None) -> str:
    routes = [
        "`cells apply` adds a `keep` channel to an FCS file, where a range gate selects the same events"
    ]
    if exact.model.method != "gates":
        routes.append("`cells fit --method gates` learns gates that a sorter takes")
    if refused != "lut" and not isinstance(exact.model.rule, RiskRule):
        routes.append("--to lut makes a table for a home-built sorter")
    if refused != "gatingml":
        with suppress(ValueError):
            _gates(exact, "gatingml", given)
            routes.insert(0, "--to gatingml holds this rule")
    return f"Other routes: {'; '.join(routes)}."
