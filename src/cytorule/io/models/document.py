"""A model as one JSON document with a format version. Decoding it runs no code."""

import os
from codecs import BOM_UTF8
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, get_args

import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from cytorule.errors import CytoruleError
from cytorule.face import command, option
from cytorule.io.models import from_format_1
from cytorule.io.outputs import Recogniser, marked
from cytorule.io.paths import existing_file
from cytorule.version import __version__

Model = TypeVar("Model", bound=Struct)

MODEL_FILE = "model.json"
FORMAT = "cytorule-model"
FORMAT_VERSION = 2
MAX_BYTES = 2**26
LONG_LIST = 100  # items, such as the thousands of features of a patient model
MAX_NUMBER = 1e100  # the product of three such numbers is still finite

# By format version: the function that takes a kind and a model, as plain JSON values, to the next version.
MIGRATIONS = {1: from_format_1.migrate}

# What decoding raises for a file that is damaged, or was edited into something else.
_DAMAGE = (msgspec.MsgspecError, ValueError, RecursionError, OverflowError, LookupError)


class _Envelope(Struct):
    format: str
    format_version: int
    written_by: str
    kind: str
    model: msgspec.Raw


def kind_of(model_type: type[Struct]) -> str:
    """Return the job that a type of model belongs to, such as "cells"."""
    return str(model_type.__struct_config__.tag)


def model_of_kind(kind: str) -> Recogniser:
    """Return a recogniser of one job's model files."""
    return marked(f'"kind": "{kind}"')


def encode(model: Struct) -> bytes:
    """Return the bytes of a model file."""
    body = msgspec.Raw(msgspec.json.encode(model, enc_hook=lambda array: array.tolist()))
    envelope = _Envelope(FORMAT, FORMAT_VERSION, f"cytorule {__version__}", kind_of(type(model)), body)
    document = msgspec.json.encode(envelope)
    decode(document, "The new model", lambda _: type(model))  # a file that would not open is better found now
    document = _laid_out(msgspec.json.decode(document)).encode() + b"\n"
    if len(document) > MAX_BYTES:
        raise CytoruleError(
            f"The model would take {len(document):,} bytes, and the limit is {MAX_BYTES:,}. "
            f"Use fewer {option('features')} or {option('channels')}.",
            code="model_too_large",
        )
    return document


def _laid_out(value: Any, indent: str = "") -> str:
    """Return JSON with a line for each field, and one for each list of numbers or item of a long list."""
    deeper = indent + "  "
    if isinstance(value, dict) and value:
        lines = [f"{_one_line(key)}: {_laid_out(item, deeper)}" for key, item in value.items()]
    elif isinstance(value, list) and value and isinstance(value[0], dict | list):
        lines = [_one_line(item) if len(value) > LONG_LIST else _laid_out(item, deeper) for item in value]
    else:
        return _one_line(value)
    opening, closing = "{}" if isinstance(value, dict) else "[]"
    return f"{opening}\n{deeper}" + f",\n{deeper}".join(lines) + f"\n{indent}{closing}"


def _one_line(value: Any) -> str:
    return msgspec.json.encode(value).decode()


def given_model(model: Model | str | os.PathLike[str], model_type: type[Model]) -> tuple[Model, list[Path]]:
    """Return the model that a command was given, itself or as a path, and the file it came from if any."""
    kind = kind_of(model_type)

    def wrong_model(what: str) -> CytoruleError:
        message = f"{what}, and a model of {kind} is needed. Give one from {command(f'{kind} fit')}."
        return CytoruleError(message, code="wrong_model", parameter="model")

    if isinstance(model, model_type):
        return model, []
    if not isinstance(model, str | os.PathLike):
        raise wrong_model(f"The model given is a {type(model).__name__}")
    file, document = read(model)

    def type_of(found: str) -> type[Model]:
        if found != kind:
            raise wrong_model(f"{file} is a model of {found}")
        return model_type

    return decode(document, str(file), type_of), [file]


def read(path: str | os.PathLike[str]) -> tuple[Path, bytes]:
    """Return a model file and its bytes, given the file or the folder of results that holds it."""
    file = existing_file(Path(path, MODEL_FILE) if Path(path).is_dir() else path)
    if file.stat().st_size > MAX_BYTES:
        raise CytoruleError(
            f"{file} is larger than the limit of {MAX_BYTES:,} bytes for a model file.",
            code="model_too_large",
            parameter="model",
        )
    return file, file.read_bytes()


def decode(document: bytes, name: str, type_of: Callable[[str], type[Model]]) -> Model:
    """Return the model in the bytes of a file called `name`. `type_of` gives the class for its kind."""
    envelope = _opened(document.removeprefix(BOM_UTF8), name)  # Notepad adds a byte-order mark
    model_type = type_of(envelope.kind)
    try:
        # Each part checks itself as it is built, and may overflow in doing so. Huge numbers are refused below.
        with np.errstate(all="ignore"):
            model = msgspec.json.decode(_migrated(envelope), type=model_type, dec_hook=_array)
        plain = msgspec.to_builtins(model, enc_hook=lambda array: float(abs(array).max(initial=0)))
        if _largest(plain) > MAX_NUMBER:
            raise ValueError(f"it holds a number beyond {MAX_NUMBER:g}")
    except _DAMAGE as error:
        raise invalid(name, error) from None
    return model


def invalid(name: str, cause: object) -> CytoruleError:
    """Return the refusal of a file that holds no usable model."""
    message = f"{name} is not a valid cytorule model file: {cause}."
    return CytoruleError(message, code="invalid_model", parameter="model")


def _opened(document: bytes, name: str) -> _Envelope:
    """The version is read first, since a later format may change any other field."""
    try:
        fields = msgspec.json.decode(document, type=dict[str, msgspec.Raw])
        if fields.get("format") != msgspec.Raw(f'"{FORMAT}"'):
            raise ValueError("it does not say that it is one")
        version = msgspec.json.decode(fields.get("format_version", b"0"), type=int)
        if 1 <= version <= FORMAT_VERSION:
            return msgspec.json.decode(document, type=_Envelope)
    except _DAMAGE as error:
        raise invalid(name, error) from None
    raise CytoruleError(
        f"{name} has model format {version}, and cytorule {__version__} reads formats 1 to {FORMAT_VERSION}. "
        "Upgrade cytorule to open it.",
        code="newer_model",
        parameter="model",
    )


def _migrated(envelope: _Envelope) -> bytes | msgspec.Raw:
    """Return the model's JSON in the current format."""
    if envelope.format_version == FORMAT_VERSION:
        return envelope.model
    model = msgspec.json.decode(envelope.model, type=dict[str, Any])
    try:
        for version in range(envelope.format_version, FORMAT_VERSION):
            model = MIGRATIONS[version](envelope.kind, model)
    except (TypeError, AttributeError, LookupError) as error:  # nothing has checked the fields' types yet
        raise ValueError(f"a field is missing or of the wrong type ({error})") from None
    return msgspec.json.encode(model)


def _largest(value: Any) -> float:
    """Return the size of the largest float among nested JSON values."""
    largest, values = 0.0, [value]
    for item in values:  # the list grows as containers are opened
        kind = type(item)
        if kind is float:
            largest = max(largest, abs(item))
        elif kind in (dict, list, tuple):
            values += item.values() if kind is dict else item
    return largest


def _array(annotation: Any, value: Any) -> NDArray[Any]:
    dtype = get_args(get_args(annotation)[1])[0]
    array = np.array(value)
    if not isinstance(value, list) or (array.size and not np.can_cast(array.dtype, dtype, "same_kind")):
        raise ValueError(f"expected an array of {np.dtype(dtype).name}")
    return array.astype(dtype)
