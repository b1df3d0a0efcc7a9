def test_demo_says_that_it_is_simulated_and_finds_what_was_put_in(demo):
    text = str(demo.result)
    assert "simulated" in text
    assert "$ cytorule cells fit --class" in text
    rule, applied, classifier, predicted, gating, gated = (
        step["result"] for step in demo.result.summary()["steps"]
    )
    assert gating["held_out"]["macro_f1"] > 0.97
    for file in gated["files"]:
        shares = {population["name"]: population["of_parent"] for population in file["populations"]}
        assert shares["CD4 T cells"] + shares["CD8 T cells"] > 0.95
    assert rule["held_out"]["yield"] > 0.8
    assert 0.75 < applied["files"][0]["kept"] / applied["files"][0]["events"] < 0.955
    assert classifier["held_out"]["auc"] > 0.9
    assert [call["call"] for call in predicted["calls"]] == [
        "normal",
        "aml",
        "normal",
        "normal",
        "aml",
        "normal",
    ]


def test_demo_leaves_real_files_alone(tmp_path, cli):
    (tmp_path / "cells").mkdir()
    (tmp_path / "cells/marrow.fcs").write_text("measured")
    assert "did not write" in cli("demo", "--out", tmp_path, status=2).err
    assert (tmp_path / "cells/marrow.fcs").read_text() == "measured"
