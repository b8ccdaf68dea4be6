"""The pack that is shipped, and the demo that runs on it."""

import json
from pathlib import Path

import pytest

from stillyou.engines.packs import open_pack
from stillyou.gallery.binding import pack_calibration
from stillyou.tools import cli


def test_the_pack_is_calibrated_has_its_cards_and_is_small():
    pack = open_pack("builtin")
    assert pack.name == "builtin" and pack_calibration(pack).people >= 1000
    assert all("test sets, by" in model.path.with_suffix(".md").read_text() for model in pack.models.values())
    assert sum(model.path.stat().st_size for model in pack.models.values()) < 30e6


def test_the_demo_finds_the_enrolled_person_alone_and_leaves_only_its_report(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit) as ended:
        cli.main(["demo", "--home", "home", "--json"])
    out, err = capfd.readouterr()
    (sighting,) = map(json.loads, out.splitlines())
    assert not ended.value.code and "staged" in err
    assert sighting["case"] == "DEMO" and sighting["start_s"] >= 3.4 and sighting["box"][1] > 216
    assert sighting["occluded"] > 0.1 and 25 < sighting["age"] < 60
    assert list(Path().iterdir()) == [Path("stillyou-demo.html")]
    assert "is staged" in Path("stillyou-demo.html").read_text()


def test_each_clip_of_an_enrolled_person_is_one_sighting_and_no_other_clip_is(stillyou, data, photo, tmp_path):
    for case in photo:
        options = "--pack", "builtin", "--home", tmp_path / case
        assert stillyou("enroll", *options, "--case", case, photo[case]).status == 0
        clips = (data / "clips").glob("*" if case == "a" else "person-*")  # the controls are long
        found = stillyou("search", *options, "--json", *clips).lines
        assert sorted(line["source"] for line in found) == sorted(map(str, (data / "clips").glob(f"person-{case}-*")))


def test_it_finds_its_teachers_faces_and_strangers_keep_to_the_rate(evaluate, teachers):
    found = evaluate(["detection", "strangers"], "--pack", "builtin", "--limit", 150)
    for name, least in (("clips", 97), ("portraits", 97), ("mfr2", 97), ("scenes", 75)):
        assert found["detection", f"{name}: found of the teacher's faces at 0.8"] >= least
    assert found["detection", "scenes: false faces"] <= 0.1
    assert all(found["strangers", f"alerts, {size} enrolled"] == 0 for size in (1, 100, 150))
