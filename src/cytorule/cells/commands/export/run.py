"""`cells export`: a rule as gates or as a look-up table, read back and checked before anyone gets it."""

import dataclasses
import os
from contextlib import suppress

from msgspec.structs import replace

from cytorule.cells.commands.export.checks import BoundModel, Check
from cytorule.cells.commands.export.gate_files import compatibility_warnings, write_gates
from cytorule.cells.commands.export.probes import stand_in
from cytorule.cells.commands.export.result import TITLES, Export, Format
from cytorule.cells.commands.export.sample_checks import check_sample, sample_flags, transformed_channels
from cytorule.cells.commands.export.sheet import sheet
from cytorule.cells.model import CellModel
from cytorule.cells.rules import RiskRule
from cytorule.data.channels import channel_key
from cytorule.data.sample import Sample
from cytorule.errors import CytoruleError, unknown
from cytorule.face import command, option
from cytorule.findings import Finding
from cytorule.gating.flowjo.clock import Clock
from cytorule.io.events import Source, read
from cytorule.io.models.document import given_model
from cytorule.result import Provenance
from cytorule.wording import listing


def export(model: CellModel | str | os.PathLike[str], *, to: Format, sample: Source | None = None) -> Export:
    """Return a rule, with its parent gate, in a form that other programs take, as the bytes `.document`.

    Parameters
    ----------
    model
        From `cells.fit` or `cytorule.load`, or the path of a model file.
    to
        "gatingml", "flowjo", "lut", or "sheet" for a printable page from which to redraw the gates by hand, which
        needs a `sample`. A rule that the format cannot hold is refused, with the routes that work.
    sample
        A file from the instrument that will sort. The export takes its channel names, and is checked on its
        events as well as on made-up ones beside the rule's boundary. It gets the flags of `cells.apply`.
    """
    model, inputs = given_model(model, CellModel)
    if to not in TITLES:
        raise unknown("format", to, TITLES, parameter="to")
    if to == "sheet" and sample is None:
        raise CytoruleError(
            f"A sheet shows each gate on a sample's events. Give {option('sample')} a file from the sort.",
            code="sample_needed",
            parameter="sample",
        )
    given = None if sample is None else _read_once(sample, model)
    if given is not None and given.path is not None:
        inputs = [*inputs, given.path]

    findings = []
    if model.parent is not None and model.parent.uses_flowjo_time:
        model = replace(model, parent=model.parent.on_clock(Clock() if given is None else Clock.of(given)))
        findings.append(_time_gate_warning(given))
    bound = BoundModel(model, given or stand_in(model))  # refuses a file that lacks a channel
    flags = []
    if given is not None:
        check_sample(model, given)
        flags = sample_flags(model, given)
    transformed = [model.preprocessing.names[channel] for channel in transformed_channels(model)]
    if transformed:
        findings.append(_transformed_warning(transformed))

    channels = (*model.preprocessing.channels, *bound.sample.channels)
    on_other_axes: tuple[Check, ...] = ()
    if to == "lut":
        # Imported here because it loads compiled code that the other formats do not need.
        from cytorule.cells.commands.export.lut.writing import table_findings, write_table

        gates = None
        document, checks = write_table(bound, given, other_routes=lambda: _other_routes(bound, to, given))
        findings += table_findings(given)
    else:
        try:
            written = write_gates(bound, to, given)
        except ValueError as error:  # our refusals, and a parent gate that cannot be redrawn on another scale
            raise _not_exported(error, bound, to, given) from None
        document, gates, checks, on_other_axes, unscaled, plots = written
        findings += compatibility_warnings(written, to, given)

    result = Export(
        format=to,
        document=document,
        gates=gates,
        checks=checks,
        on_other_axes=on_other_axes,
        flags=tuple(flags),
        warnings=tuple(findings),
        markers={channel_key(channel.name): channel.label for channel in channels if channel.label},
        transformed=bool(transformed),
        provenance=Provenance({"to": to}, inputs),
    )
    if to == "sheet":
        return dataclasses.replace(
            result, document=sheet(result, unscaled, plots, bound.sample).report_html().encode()
        )
    return result


def _read_once(source: Source, model: CellModel) -> Sample:
    """Return the sample, held in memory if it is a single block, since several checks go through it."""
    sample = read(source, dataset=model.preprocessing.dataset)
    return sample.holding(sample.values) if len(sample.spans()) == 1 else sample


def _time_gate_warning(given: Sample | None) -> Finding:
    seconds = "seconds" if given is None else f"seconds of {given.name}"
    message = (
        f"The time gate is written in {seconds}. FlowJo stretches each file's time a little, so in other files "
        "its limits differ slightly from the model's."
    )
    return Finding("time_gate_drift", "warning", message)


def _transformed_warning(names: list[str]) -> Finding:
    message = (
        f"The rule was learnt on {listing(names, 4)} as already transformed, and the export is in those units. "
        "It selects the wrong cells in raw files and on a sorter; for those, fit the rule to the raw FCS files."
    )
    return Finding("transformed_units", "warning", message)


def _not_exported(error: ValueError, bound: BoundModel, to: Format, given: Sample | None) -> CytoruleError:
    """Return the refusal for a gate file, with the other routes unless all that it lacks is a sample."""
    if not isinstance(error, CytoruleError):
        error = CytoruleError(str(error), code="cannot_export", parameter="to")
    message = f"Not exported as {TITLES[to]}. {str(error).rstrip('.')}."
    if error.code != "sample_needed":
        message += f" {_other_routes(bound, to, given)}"
    return error.reworded(message)


def _other_routes(bound: BoundModel, refused: Format, given: Sample | None) -> str:
    """Return a sentence that lists the ways to use a rule which one format cannot hold."""
    routes = []
    if refused != "gatingml":
        with suppress(ValueError):
            write_gates(bound, "gatingml", given)
            routes.append(f"{option('to', 'gatingml')} holds this rule")
    routes.append(
        f"{command('cells apply')} adds a `keep` channel to an FCS file, where a range gate selects the same events"
    )
    if bound.model.method != "gates":
        routes.append(f"fitting with {option('method', 'gates')} learns gates that a sorter takes")
    if refused != "lut" and not isinstance(bound.model.rule, RiskRule):
        routes.append(f"{option('to', 'lut')} makes a table for a home-built sorter")
    return f"Other routes: {'; '.join(routes)}."
