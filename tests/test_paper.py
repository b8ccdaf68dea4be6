"""The age paper's modules against its equations, and its models through train, export and use."""

from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace
from training import config, total_loss

from stillyou.engines.packs import BUILTIN_FOLDER, open_pack
from stillyou.gallery.binding import pack_calibration
from stillyou.gallery.calibration import Restoring

CONFIGS = Path(__file__).parents[1] / "configs"
SMALL = {"pretrained": False, "dropout": 0.1}


def test_the_three_models_go_through_train_export_and_use(stillyou, folder, portrait):
    ensemble = SMALL | {"folds": 2, "fusion_stage": 2}
    for model, steps, age in (("occlusion", 40, None), ("inpainter", 4, None), ("age", 40, ensemble)):
        trained = stillyou("train", *config(folder, model, model, age, steps=steps), "--json")
        assert trained.status == 0, trained.err
        if model == "inpainter":
            assert trained.lines[-1].keys() >= {"loss: identity", "loss: adversarial", "loss: discriminator"}
        else:
            assert total_loss(trained.lines[-1]) < total_loss(trained.lines[0])
    runs = (folder / model for model in ("occlusion", "inpainter", "age"))
    exported = stillyou("export", *runs, "--out", folder / "three", "--people", 100)
    assert exported.status == 0, exported.err
    pack, builtin = open_pack(str(folder / "three")), open_pack("builtin")
    assert all(model.path.parent == folder / "three" for role, model in pack.models.items() if role != "progression")
    assert "| folds in the ensemble | 2 |" in pack.age.path.with_suffix(".md").read_text()
    kept = pack_calibration(pack)
    assert kept.tail == pack_calibration(builtin).tail and kept.restoring == Restoring()
    (face,) = stillyou("inspect", "--json", "--pack", pack.location, portrait(0)).lines
    assert 0 <= face["occluded"] <= 1 and face["age_low"] <= face["age"] <= face["age_high"]


def test_swin_learns_from_a_teacher_exports_and_is_evaluated_as_a_run(stillyou, folder, data, monkeypatch):
    import timm

    create = timm.create_model
    narrow = {"embed_dim": 12, "depths": (2, 1, 1, 1), "num_heads": (1, 1, 2, 2)}
    monkeypatch.setattr(timm, "create_model", lambda name, **options: create(name, **options, **narrow))
    plain = SMALL | {"arcm": False, "fusion": False, "mtah": False}
    assert stillyou("train", *config(folder, "plain", "age", plain, steps=2)).status == 0
    swin = SMALL | {"backbone": "swin_tiny_patch4_window7_224", "size_px": 112, "teacher": "plain"}
    arguments = config(folder, "swin", "age", swin, steps=4, optimiser="adamw", plateau_steps=2)
    assert [point["step"] for point in stillyou("train", *arguments, "--json").lines] == [2, 4]
    exported = stillyou("export", folder / "swin")
    assert exported.status == 0, exported.err
    assert open_pack(str(folder / "swin" / "pack")).inpainter.path.parent == BUILTIN_FOLDER
    options = "--data", data, "--limit", 4, "--json", "--pack", folder / "swin" / "pack", "--run", folder / "swin"
    errors = {line["condition"]: line["value"] for line in stillyou("evaluate", "age", *options).lines}
    assert errors[f"{folder / 'swin'}: fgnet, clean: MAE"] == pytest.approx(errors["fgnet, clean: MAE"], abs=0.3)


def test_an_age_model_needs_ages_and_a_backbone_that_exists(stillyou, folder):
    (folder / "faces" / ".ageless.csv").write_text("file\n" + "\n".join(p.name for p in folder.glob("faces/*.webp")))
    refused = stillyou("train", *config(folder, "ageless", "age", SMALL, faces=["faces/.ageless.csv"]))
    assert refused.status == 2 and '"age" column' in refused.err
    refused = stillyou("train", *config(folder, "misspelt", "age", {"backbone": "swim_tiny"}))
    assert refused.status == 2 and "no model swim_tiny" in refused.err


@pytest.mark.parametrize("path", sorted(set(CONFIGS.rglob("*.toml")) - {CONFIGS / "site.toml"}), ids=lambda p: p.stem)
def test_every_config_describes_a_network(torch, path):
    from stillyou.trainer.config import read_config
    from stillyou.trainer.run import RECIPES

    settings = read_config(path)
    settings = replace(settings, age=replace(settings.age, folds=1))
    with torch.device("meta"):
        network = RECIPES[settings.model].network(settings).eval()
        assert len(network(torch.zeros(2, 3, *RECIPES[settings.model].spec.get("size", (128, 128)))))


def test_no_member_of_an_ensemble_sees_its_own_fold(torch, teachers, folder):
    from stillyou.trainer.age.samples import Samples
    from stillyou.trainer.config import read_config
    from stillyou.trainer.labelling import Cache, crop

    settings = read_config(config(folder, "folds", "age", {"folds": 5})[0])
    crops = Cache(folder / "aligned", teachers, lambda x, _: x, print).splits(settings.faces, crop).train
    unseen = ~np.array(Samples(crops, settings).shown)
    assert (unseen.sum(0) == 1).all() and (unseen.sum(1) == len(crops) // 5).all()


def test_the_young_are_shown_as_often_as_the_commonest_age_but_the_old_are_not(torch, teachers, folder):
    from stillyou.trainer.age.samples import Samples
    from stillyou.trainer.config import read_config
    from stillyou.trainer.labelling import Cache, crop

    settings = read_config(config(folder, "even", "age", {"covered": 0}, batch_size=600)[0])
    (face, *_) = Cache(folder / "aligned", teachers, lambda x, _: x, print).splits(settings.faces, crop).train
    crops = [replace(face, age=age) for age in [14] * 2 + [30] * 32 + [80] * 2]
    shown = Samples(crops, settings)(np.random.default_rng(0))["ages"]
    assert [(shown == age).mean() for age in (14, 30, 80)] == pytest.approx([32 / 68, 32 / 68, 4 / 68], abs=0.06)


def test_the_fusion_is_the_papers_projection_concatenation_and_reduction(torch):
    from torch.nn import functional

    from stillyou.trainer.age.network import Fusion

    torch.manual_seed(0)
    stages = [torch.randn(2, width, side, side) for width, side in ((4, 8), (6, 4), (8, 2))]
    projections, reduction = [torch.randn(5, maps.shape[1]) for maps in stages], torch.randn(5, 15)
    projected = [torch.einsum("oi,bihw->bohw", *pair) for pair in zip(projections, stages, strict=True)]
    joined = torch.cat([functional.interpolate(maps, 8, mode="bilinear") for maps in projected], 1)
    expected = torch.einsum("oi,bihw->bohw", reduction, joined).relu().mean((2, 3))
    fusion = Fusion([4, 6, 8], 5, 0).eval().requires_grad_(False)
    for ours, theirs, part in zip(fusion.projections, projections, reduction.split(5, 1), strict=True):
        ours[0].weight.copy_((part @ theirs)[..., None, None])
    assert torch.allclose(fusion(stages), expected, atol=1e-3)


def test_contextual_attention_fills_a_hole_from_the_patches_that_are_like_it(torch):
    from stillyou.trainer.inpainter.network import contextual_attention

    torch.manual_seed(0)
    maps, hole = torch.randn(1, 32, 14, 14), torch.zeros(1, 1, 14, 14)
    source = maps[..., 1:8, 1:6].clone()
    maps[..., 6:13, 8:13], hole[..., 8:11, 10] = source + 0.5 * torch.randn_like(source), 1
    filled = contextual_attention(maps, hole)
    assert torch.equal(filled * (1 - hole), maps * (1 - hole))
    assert (filled[..., 9, 10] - source[..., 3, 2]).abs().mean() < 0.85 * (
        maps[..., 9, 10] - source[..., 3, 2]
    ).abs().mean()


def test_each_player_of_the_gan_learns_from_its_own_loss_alone(torch):
    from stillyou.trainer.config import Network
    from stillyou.trainer.inpainter.network import Inpainter

    real = torch.rand(2, 3, 112, 112) - 0.5
    holed = real.clone()
    holed[..., 60:90, 30:80] = 1
    for verdict, learner in ((-2, "discriminator"), (-1, "generator")):
        network = Inpainter(Network((8, 8, 8, 8), (1, 1, 1, 1)))
        network(holed, real)[verdict].mean().backward()
        assert {name.split(".")[0] for name, weight in network.named_parameters() if weight.grad is not None} == {
            learner
        }


def test_the_rate_on_a_plateau_is_pytorchs(torch):
    from stillyou.trainer.optimiser import plateau_share

    errors = (np.random.default_rng(0).normal(size=80) + 5 + 10 * 0.8 ** np.arange(80)).tolist()
    optimiser = torch.optim.SGD([torch.zeros(1)], lr=1)
    schedule = torch.optim.lr_scheduler.ReduceLROnPlateau(optimiser, factor=0.5, patience=5, threshold=0)
    for count, error in enumerate(errors, 1):
        schedule.step(error)
        assert plateau_share(errors[:count]) == optimiser.param_groups[0]["lr"]
    assert plateau_share(errors) < 0.1
