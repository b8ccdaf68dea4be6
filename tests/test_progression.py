"""AGR-GAN and its variant: the sheets that they draw, and their way through train, export and evaluate."""

import re

import numpy as np
import pytest
from PIL import Image
from training import config

from stillyou.engines.packs import open_pack
from stillyou.faces import photos
from stillyou.faces.groups import GROUPS
from stillyou.faces.marks import SIDE_PX
from stillyou.faces.picture import RgbPicture
from stillyou.faces.progress import Order
from stillyou.faces.redact import MARK
from stillyou.tools.benchmarks.plot import finds_by_gap
from stillyou.trainer.evaluation import Figure
from stillyou.trainer.progression.evaluation import equal_error_rate

LOSSES = {"identity", "age_gap", "variation", "face", "encoder"}


def marked_tiles(path):
    corners = photos.read_photo(path)[2::SIDE_PX, 2::SIDE_PX].astype(int)
    return (abs(corners - MARK).max(2) < 25).tolist()


def test_a_sheet_marks_every_generated_face_and_stores_nothing(stillyou, portrait, home, tmp_path):
    out, row = tmp_path / "sheet.png", [False] + [True] * 5
    (line,) = stillyou("progress", portrait(1), "--out", out, "--json").lines
    assert line["estimated"] and 30 < line["age"] < 85 and marked_tiles(out) == [row] * 4
    dates = "--born", "1960-01-01", "--taken", "1 July 2010"
    (line,) = stillyou("progress", portrait(1), "--out", out, "--json", "--gender", "m", *dates).lines
    assert (line["age"], line["estimated"], line["gender"]) == (50.5, False, "male") and marked_tiles(out) == [row] * 2
    assert not home.exists()


def test_progress_refuses_what_it_cannot_use_and_overwrites_no_photo(stillyou, portrait, tmp_path):
    pair, out = tmp_path / "two.png", tmp_path / "sheet.png"
    Image.fromarray(np.hstack([photos.read_photo(portrait(n))[:, 50:175] for n in (1, 3)])).save(pair)
    before = pair.read_bytes()
    wrong = [["--age", "nan"], ["--age", -1], ["--born", 1990], ["--born", 1990, "--taken", 1980], ["--gender", "?"]]
    assert {stillyou("progress", pair, "--out", out, *options).status for options in wrong} == {2}
    assert stillyou("progress", pair, "--out", pair).status == 2 and pair.read_bytes() == before
    for path, cause in ((pair, "--face N"), (tmp_path / "gone.jpg", "no such file")):
        refused = stillyou("progress", path, "--out", out)
        assert refused.status == 1 and cause in refused.err and not out.exists()
    assert stillyou("progress", pair, "--out", out, "--face", 2).status == 0


def test_at_its_own_age_a_face_stays_as_it_is_and_a_grey_print_stays_grey(models, portrait):
    chip = models.central_chip(RgbPicture(photos.read_photo(portrait(1))))[1]
    grey = chip[..., 1:2].repeat(3, 2)
    same, young = models.examiner.progress([Order(chip, 55.5, 7, "male"), Order(grey, 55.5, 0, "male")])
    assert abs(same - chip.astype(int)).max() <= 2 and np.ptp(young, axis=2).max() <= 1
    assert abs(young - grey.astype(int)).mean() > 3


def test_both_generators_train_and_the_variant_exports_and_is_evaluated_as_a_run(stillyou, folder, data, portrait):
    published = {"generator": "published", "critics": "published", "pretrained": False, "pixels": 0}
    for name, table in (("published", published), ("edits", {})):
        trained = stillyou("train", *config(folder, name, "progression", None, table, steps=2, batch_size=4), "--json")
        assert trained.status == 0, trained.err
        assert trained.lines[-1].keys() >= {f"loss: {loss}" for loss in (*LOSSES, "D_face", "D_enc", "estimator")}
    exported = stillyou("export", folder / "edits")
    assert exported.status == 0, exported.err
    pack = open_pack(str(folder / "edits" / "pack"))
    assert pack.ageing and "| `age_gap` |" in pack.progression.path.with_suffix(".md").read_text()
    options = "--data", data, "--limit", 2, "--pack", pack.location, "--run", folder / "published"
    printed = stillyou("evaluate", "progression", *options).out
    assert re.search(rf"utkface +{folder / 'published'} +cacd-vs", printed)
    assert len(re.findall(r"identity EER +\S+( +[\d.]+ %){3}", printed)) == len(GROUPS)
    assert stillyou("evaluate", "age", *options).status == 2


def learners(torch, teachers, **weights):
    """For each loss, the networks that learn from it."""
    from stillyou.trainer.config import Config, Network, Progression
    from stillyou.trainer.progression.network import AgrGan
    from stillyou.trainer.recogniser.network import Teacher

    shape = {"network": Network((8, 8, 8, 8), (1, 1, 1, 1)), "progression": Progression(**weights)}
    network = AgrGan(
        Config(model="progression", teachers="", faces=[""], steps=1, batch_size=4, learning_rate=1, **shape)
    )
    losses = network(torch.rand(2, 3, 113, 112), torch.tensor([1, 7]), Teacher(teachers / "edgeface_xs.safetensors"))
    names, weights = zip(*network.named_parameters(), strict=True)
    found = {}
    for loss, value in losses.items():
        gradients = torch.autograd.grad(value, weights, retain_graph=True, allow_unused=True)
        found[loss] = {name.split(".")[0] for name, g in zip(names, gradients, strict=True) if g is not None}
    return found, {name.split(".")[0] for name in names}


def test_each_player_learns_from_its_own_losses_and_each_loss_can_be_left_out(torch, teachers):
    critics = {"D_face": {"d_face"}, "D_enc": {"d_enc"}, "estimator": {"estimator"}}
    assert learners(torch, teachers)[0] == {loss: {"generator"} for loss in (*LOSSES, "pixels")} | critics
    assert learners(torch, teachers, **dict.fromkeys(LOSSES, 0)) == ({"pixels": {"generator"}}, {"generator"})


def test_the_equal_error_rate_is_where_both_errors_meet():
    random = np.random.default_rng(0)
    assert equal_error_rate(random.normal(2, 1, 20_000), random.normal(0, 1, 20_000)) == pytest.approx(0.159, abs=0.01)
    assert equal_error_rate(np.array([2.0, 3.0]), np.array([0.0, 1.0])) == 0


def test_the_plot_draws_the_figures_that_have_a_place():
    def drawn(value, point):
        return photos.decode(finds_by_gap([Figure("years", "", value, "%", 1, point=point)], "my $pack^$"))

    assert np.array_equal(drawn(10, ("a", 5)), drawn(10, ("a", 5)))
    assert not np.array_equal(drawn(10, ("a", 5)), drawn(60, ("a", 5)))
