"""tests/models holds files as each format version wrote them, with what they gave on a simulated tube.

Those files are never regenerated: a later release must open them as they are.
"""

import json
from pathlib import Path

import pytest

import cytorule
from cytorule import CytoruleError
from cytorule.io.models import document

MODELS = Path(__file__).parent / "models"
SAVED = sorted(path for path in MODELS.glob("*/*.json") if path.stem != "expected")


def outcome(model):
    if isinstance(model, cytorule.cells.CellModel):
        (file,) = cytorule.cells.apply(model, MODELS / "tube.fcs").files
        return [file.kept, *file.score[:20].tolist()]
    if isinstance(model, cytorule.populations.PopulationModel):
        (file,) = cytorule.populations.apply(model, MODELS / "tube.fcs").summary()["files"]
        return [population["events"] for population in file["populations"]]
    source = MODELS / ("sheet.csv" if model.tubes else "table.csv")
    return [call["probability"] for call in cytorule.patients.predict(model, source).summary()["calls"]]


@pytest.mark.parametrize("path", SAVED, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_saved_models_give_what_they_gave(path, tmp_path):
    expected = json.loads((path.parent / "expected.json").read_text())[path.stem]
    cytorule.save(cytorule.load(path), tmp_path / "again.json")
    # From format 2 on, the flexible classifier works in single precision, which rounds by processor.
    rounding = 1e-4 if path.stem == "flexible" and path.parent.name != "1" else 1e-12
    for model in map(cytorule.load, (path, tmp_path / "again.json")):
        assert outcome(model) == pytest.approx(expected, rel=1e-6, abs=rounding)


def test_the_current_format_has_saved_models():
    assert str(document.FORMAT_VERSION) in {path.parent.name for path in SAVED}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format_version": 1', '"format_version": 99', "Upgrade cytorule"),
        ('"cytorule-model"', '"other"', "not a valid"),
        ('"weights": [', '"weights": [1,', "not a valid"),
        ('"weights": [', '"weights": ["1",', "not a valid"),
        ("{", "[" * 10**5, "not a valid"),
    ],
    ids=["newer", "other", "shape", "text", "deep"],
)
def test_files_that_cannot_be_used(tmp_path, old, new, message):
    (tmp_path / "model.json").write_text((MODELS / "1/lda.json").read_text().replace(old, new, 1))
    with pytest.raises(CytoruleError, match=message):
        cytorule.load(tmp_path / "model.json")


def test_size_limit(monkeypatch):
    model = cytorule.load(MODELS / "1/lda.json")
    monkeypatch.setattr(document, "MAX_BYTES", 100)
    with pytest.raises(CytoruleError, match="limit"):
        cytorule.load(MODELS / "1/lda.json")
    with pytest.raises(CytoruleError, match="Use fewer"):
        document.encode(model)


@pytest.mark.parametrize(("field", "value"), [("slope", 1e308), ("offsets", [1e308, 0])])
def test_huge_numbers_are_refused(tmp_path, field, value):
    saved = json.loads((MODELS / "1/lasso.json").read_text())
    saved["model"]["decision"][field] = value
    (tmp_path / "model.json").write_text(json.dumps(saved))
    with pytest.raises(CytoruleError, match="beyond"):
        cytorule.load(tmp_path / "model.json")


def test_a_byte_order_mark_changes_nothing(tmp_path):
    (tmp_path / "model.json").write_text((MODELS / "1/lda.json").read_text(), encoding="utf-8-sig")
    assert outcome(cytorule.load(tmp_path)) == outcome(cytorule.load(MODELS / "1/lda.json"))
