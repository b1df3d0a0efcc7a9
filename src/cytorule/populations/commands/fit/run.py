"""`populations fit`: from a few gated samples to a model, and its agreement with the person who gated them."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cytorule.labelled.source import Source
from cytorule.populations.commands.fit.result import PopulationFit
from cytorule.populations.gated.loading import load_examples
from cytorule.populations.methods.adaptation import register
from cytorule.populations.methods.training import fit_gater
from cytorule.populations.methods.validation import validate
from cytorule.populations.model import PopulationModel
from cytorule.populations.shares import Confusion
from cytorule.result import Provenance


def fit(
    *,
    data: Any = None,
    gates: str | os.PathLike[str] | None = None,
    label: Any = None,
    classes: Mapping[str, Any] | None = None,
    parent: str | None = None,
    group: Any = None,
    channels: str | Sequence[str] | None = None,
    compensation: Any = "auto",
    transform: str = "auto",
    dataset: int | None = None,
    method: str = "auto",
    seed: int = 0,
    client: Any = None,
) -> PopulationFit:
    """Return a model that names every cell, with its agreement on samples that were left out.

    Give the examples in one way: `data` with `gates`, `data` with `label`, or `classes`.

    Parameters
    ----------
    data
        The gated or labelled file or files. A file may also be a Sample, array, data frame or AnnData.
    gates
        A FlowJo workspace or Gating-ML file. Its whole hierarchy is learnt, from each sample's own gates.
    label
        The column, the file or the array that holds a label for each event of `data`.
    classes
        Pure tubes: each class's file or files.
    parent
        A gate in `gates`. If the populations come from `gates`, only those that lead to it or lie within it
        are learnt. With other labels, it is applied as drawn, and no event outside it is named.
    group
        The column or array that names each event's sample or, for several files, a sheet with the columns
        `file` and `subject`. By default it is a column called sample, or else the file; "none" pools them.
    channels
        The channels that the model may use. By default, every measurement.
    compensation
        "auto" for the matrix that the gates were drawn under, or else each file's own; "none"; or one matrix.
    transform
        "auto" to choose a scale for each channel, "none", or the name of one scale.
    dataset
        Which data set to read from FCS files that hold several, counting from 1.
    method
        "lda", "qda", "flexible", or "auto" for the better of "lda" and "flexible".
    seed
        For every random draw. The same seed gives the same model.
    client
        A Dask client on which to run the validation. The files are read here, and the events are sent to it.
    """
    source = Source(
        classes=classes,
        data=data,
        label=label,
        gates=gates,
        parent=parent,
        group=group,
        channels=channels,
        compensation=compensation,
        transform=transform,
        dataset=dataset,
    )
    loaded = load_examples(source, seed)
    examples, labelled = loaded.examples, loaded.labelled
    scales = labelled.preprocessing.scales
    validation = validate(examples, method, scales, seed, client)
    recipe = validation.recipe
    model = PopulationModel(
        method=recipe.method,
        gates_follow=recipe.gates_follow,
        held_out_f1=np.nan_to_num(validation.held_out.by_population),
        preprocessing=labelled.preprocessing,
        gater=fit_gater(examples, register(examples, scales, seed), recipe, seed),
        panels=loaded.panels,
        limits=labelled.limits,
        confusion=None if source.labels_from_gates else Confusion.of(examples, validation.named),
        parent=labelled.parent,
    )
    provenance = Provenance({**labelled.settings, "method": method}, labelled.inputs, seed)
    return PopulationFit(model, examples, validation, tuple(loaded.findings), provenance)
