"""Save and load the model of any job. The JSON itself, and its migrations, are in `io/models`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cytorule.io.models.document import decode, encode, invalid, kind_of, model_of_kind, read
from cytorule.io.outputs import Outputs

if TYPE_CHECKING:
    from cytorule.cells.model import CellModel
    from cytorule.patients.model import PatientModel
    from cytorule.populations.model import PopulationModel

    Model = CellModel | PatientModel | PopulationModel


def save(model: "Model", path: str | os.PathLike[str]) -> None:
    """Write a model file, whole or not at all.

    Parameters
    ----------
    model
        The `model` of a fit, or one from `load`.
    path
        The file to write. An existing file is replaced only if it is a model of the same job.
    """
    kind = kind_of(type(model))
    with Outputs(Path(path).parent, f"{kind} fit") as outputs:
        outputs.draft(Path(path).name, model_of_kind(kind)).write_bytes(encode(model))


def load(path: str | os.PathLike[str]) -> "Model":
    """Return a saved model, from this release or any earlier one.

    Parameters
    ----------
    path
        A model file, or the folder of results that holds model.json.
    """
    file, document = read(path)
    return loads(document, str(file))


def loads(document: bytes, name: str) -> "Model":
    """Return the model in the bytes of a model file called `name`."""
    return decode(document, name, lambda kind: _model_type(kind, name))


def _model_type(kind: str, name: str) -> Any:
    """Import only the job that the model belongs to, which keeps a command's start short."""
    if kind == "cells":
        from cytorule.cells.model import CellModel

        return CellModel
    if kind == "patients":
        from cytorule.patients.model import PatientModel

        return PatientModel
    if kind == "populations":
        from cytorule.populations.model import PopulationModel

        return PopulationModel
    raise invalid(name, f"'{kind}' is no kind of model")
