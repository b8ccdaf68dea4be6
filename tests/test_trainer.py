"""Small networks, trained for some seconds on a few real pictures."""

import subprocess
import sys
import time
from pathlib import Path

import msgspec
import numpy as np
import onnxruntime
import pytest
from training import config, total_loss

from stillyou.engines.agreement import drawn_faces, trial_pictures
from stillyou.engines.backends import open_runner
from stillyou.engines.packs import open_pack
from stillyou.faces.boxes import overlaps
from stillyou.faces.models import FaceModels
from stillyou.faces.photos import read_photo
from stillyou.faces.picture import RgbPicture


def trained_pack(stillyou, folder, model, steps):
    run = folder / model
    trained = stillyou("train", *config(folder, model, model, steps=steps), "--json")
    assert trained.status == 0, trained.err
    assert trained.lines[-1]["step"] == steps
    assert total_loss(trained.lines[-1]) < 0.9 * total_loss(trained.lines[0])
    assert all((run / name).stat().st_size > 1000 for name in ("curves.png", "samples.png"))

    exported = stillyou("export", run)
    assert exported.status == 0, exported.err
    pack = open_pack(str(run / "pack"))
    network = pack.models[model].path
    assert isinstance(onnxruntime.InferenceSession(network).get_inputs()[0].shape[0], str)
    assert b"site-packages" not in network.read_bytes()
    assert "faces, its owner's own | 35 |" in network.with_suffix(".md").read_text()
    return pack


def test_the_detector_goes_through_train_export_and_use(stillyou, folder, portrait, models):
    picture = RgbPicture(read_photo(portrait(0)))
    with FaceModels(trained_pack(stillyou, folder, "detector", 250)) as ours:
        assert overlaps(ours.central_chip(picture)[0].box, models.central_chip(picture)[0].box) > 0.35


def test_the_recogniser_goes_through_train_export_and_use(stillyou, folder, portrait):
    pack = trained_pack(stillyou, folder, "recogniser", 60)
    assert stillyou("enroll", "--pack", pack.location, "--case", "A", portrait(0)).status == 0
    searched = stillyou("search", "--pack", pack.location, "--top", 1, portrait(0))
    assert searched.status == 0 and portrait(0).name in searched.out


def test_a_cached_crop_holds_the_pipelines_chip_and_says_where_its_face_is(torch, portrait, models):
    from stillyou.trainer.labelling import MARGIN_PX, crop

    picture = RgbPicture(read_photo(portrait(0)))
    cached = crop(models.detector, picture)
    inner = cached.pixels()[MARGIN_PX:-MARGIN_PX, MARGIN_PX:-MARGIN_PX]
    assert abs(inner.astype(int) - models.central_chip(picture)[1]).mean() < 4
    found, (labelled,) = models.central_chip(RgbPicture(cached.pixels()))[0], cached.faces()
    assert overlaps(found.box, labelled.box) > 0.8 and abs(found.landmarks - labelled.landmarks).max() < 6


def test_two_sets_that_number_their_people_alike_share_nobody(torch, teachers, portrait, tmp_path):
    from stillyou.trainer.labelling import Cache, crop

    for number, name in enumerate("ab"):
        (tmp_path / name).mkdir()
        for index in range(3):
            (tmp_path / name / f"{index}.webp").write_bytes(portrait(3 * number + index).read_bytes())
        (tmp_path / name / "list.csv").write_text("file,person,split\n0.webp,1,train\n1.webp,1,train\n2.webp,2,val\n")
    cache = Cache(tmp_path / "aligned", teachers, lambda x, _: x, print)
    people = [face.person for face in cache.splits([tmp_path / "a", tmp_path / "b"], crop).train]
    assert people[0] == people[1] != people[2] == people[3]


def test_a_run_resumes_with_the_memory_of_its_reviews(torch, stillyou, folder, monkeypatch):
    from stillyou.trainer.detector import recipe

    monkeypatch.setattr(recipe.DetectorRecipe, "review_every", 4)
    monkeypatch.setattr(recipe, "DOUBTFUL", 0.05)
    monkeypatch.setattr(recipe, "REVIEWED", 1)
    memories = []
    for steps in (6, 7, 9):
        assert stillyou("train", *config(folder, "remembering", steps=steps)).status == 0
        memories.append(torch.load(folder / "remembering" / "checkpoint.pt")["memory"])
    assert torch.equal(memories[0], memories[1]) and 0 < len(memories[1]) < len(memories[2])


def test_a_killed_run_resumes_from_its_folder_to_the_same_weights(torch, stillyou, start, folder):
    assert stillyou("train", *config(folder, "unbroken")).status == 0
    path, _, run = arguments = config(folder, "killed")
    process = start("train", *arguments)
    while not (run / "checkpoint.pt").exists():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.01)
    process.kill()
    process.wait()
    path.unlink()
    assert torch.load(run / "checkpoint.pt")["step"] < 36
    assert stillyou("train", run).status == 0
    ours, theirs = (torch.load(folder / name / "checkpoint.pt")["network"] for name in ("killed", "unbroken"))
    assert all(torch.equal(ours[name], theirs[name]) for name in theirs)
    assert [point["step"] for point in torch.load(run / "checkpoint.pt")["history"]] == [18, 36]


def test_a_budget_ends_a_run_and_nothing_overwrites_it(torch, stillyou, folder):
    arguments = config(folder, "budget", steps=10**9)
    assert stillyou("train", *arguments, "--hours", 0.0003).status == 0
    learnt = (folder / "budget" / "checkpoint.pt").read_bytes()
    assert stillyou("train", *arguments).status == 0
    refused = stillyou("train", *config(folder, "budget", seed=1))
    assert refused.status == 2 and "another config" in refused.err
    assert stillyou("export", folder / "budget", "--out", folder / "faces").status == 2
    assert (folder / "budget" / "checkpoint.pt").read_bytes() == learnt

    assert stillyou("train", *config(folder, "later", steps=1, learning_rate=1e-9, start_from="budget")).status == 0
    first, later = (torch.load(folder / name / "checkpoint.pt") for name in ("budget", "later"))
    assert later["earlier_pictures"] == first["pictures"] > 0
    assert torch.allclose(first["network"]["heads.0.1.weight"], later["network"]["heads.0.1.weight"])


@pytest.mark.parametrize("model", ["detector", "recogniser", "occlusion", "inpainter", "age", "progression"])
def test_a_run_from_the_builtin_pack_begins_with_its_answers_and_its_credits(torch, model):
    from stillyou.trainer import unfolding
    from stillyou.trainer.recipe import as_input, infer

    run, pictures = from_builtin(model), np.array(trial_pictures(open_pack("builtin").models[model].spec, (128, 128)))
    start = run.start()
    assert start.past.pictures > 50_000 and "utkface" in start.sets
    network = run.network(start)
    noise = torch.randint(256, (8, *pictures.shape[1:]), generator=torch.Generator().manual_seed(0), dtype=torch.uint8)
    batch = torch.cat([torch.from_numpy(pictures), noise])
    unfolding.settle(network, lambda: network(as_input(batch)))
    with torch.no_grad(), open_runner(open_pack("builtin").models[model], "onnxruntime") as exported:
        ours, theirs = infer(network.eval(), pictures)[0].numpy(), exported(pictures)[0]
    theirs = theirs if model in ("detector", "occlusion", "age") else theirs[0]
    assert np.linalg.norm(ours.ravel() - theirs.ravel()) < 0.05 * np.linalg.norm(theirs)


def from_builtin(model):
    from stillyou.trainer.config import read_config
    from stillyou.trainer.run import Run

    shipped = read_config(Path(__file__).parents[1] / "configs" / f"{model}.toml")
    return Run(Path("nowhere"), msgspec.structs.replace(shipped, start_from="builtin"), None)


def test_a_pack_of_another_network_is_no_start(stillyou, folder):
    refused = stillyou("train", *config(folder, "unlike", start_from="builtin"))
    assert refused.status == 2 and "same [network]" in refused.err


def test_torchrun_shares_a_run_between_processes(torch, folder):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", "--local-addr", "127.0.0.1"]
    launcher += ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0", "-m", "stillyou"]
    arguments = config(folder, "shared", "recogniser", steps=2)
    done = subprocess.run([*launcher, "train", *arguments], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("2 processes") == 1
    assert torch.load(folder / "shared" / "checkpoint.pt")["pictures"] == 2 * 2 * 8


def test_a_steadied_head_overlooks_how_one_persons_photos_differ(torch):
    from stillyou.trainer.config import Network
    from stillyou.trainer.recipe import as_input, infer
    from stillyou.trainer.recogniser.network import Student
    from stillyou.trainer.recogniser.steadying import FLOOR, steadied_head

    network, faces = Student(Network((8, 8, 8, 8), (1, 1, 1, 1))), np.array(drawn_faces((112, 112)))
    with torch.no_grad():
        network(as_input(torch.from_numpy(faces)))  # gives the batch norms statistics
        before = infer(network.eval(), faces).numpy()
        network.load_state_dict(steadied_head(network, np.eye(192)[:2]), strict=False)
        after = infer(network, faces).numpy()
    assert np.allclose(after[:, 2:], before[:, 2:] / FLOOR**0.5, atol=1e-3)
    assert abs(after[:, :2]).sum() < 0.11 * abs(before[:, :2]).sum()


@pytest.mark.parametrize("shape", [(16, 200), (96, 40), (64, 128)])
def test_muon_evens_out_singular_values(torch, shape):
    from stillyou.trainer.optimiser import orthogonal

    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0)) * torch.logspace(0, -1, shape[1])
    values = torch.linalg.svdvals(orthogonal(matrix))
    assert values.min() > 0.6 and values.max() < 1.25


def test_a_review_remembers_false_faces_and_mosaics_show_them_unlabelled(torch, teachers, folder):
    from stillyou.trainer.config import read_config
    from stillyou.trainer.detector.recipe import DetectorRecipe
    from stillyou.trainer.labelling import Cache

    settings = read_config(config(folder, "reviewed")[0])
    recipe = DetectorRecipe(settings, Cache(folder / "aligned", teachers, lambda x, _: x, print))
    network, random = recipe.network(settings).eval(), np.random.default_rng(0)
    with torch.no_grad():
        assert not len(recipe.review(network, torch.zeros(0), random))  # a new network sees no face anywhere
        network.heads[2][1].bias[:2] = 4
        memory = recipe.review(network, torch.zeros(0), random)
    assert len(memory) > 100
    before = recipe.draw(np.random.default_rng(1))
    recipe.remember(memory)
    assert not np.array_equal(before["pixels"], recipe.draw(np.random.default_rng(1))["pixels"])
    assert all(face.landmarks.std(0).min() > 0 for _, faces in recipe.draw.mosaics(random, 128, 60) for face in faces)


def test_the_pipeline_reads_a_target_as_the_face_that_it_was_made_from(torch):
    from stillyou.engines import heads
    from stillyou.faces.detect import Face
    from stillyou.trainer.detector.targets import targets

    random = np.random.default_rng(0)
    for width in np.geomspace(11, 200, 60):
        centre, half = random.uniform(100, 156, 2), np.array([0.5, 0.65]) * width
        face = Face(np.r_[centre - half, centre + half], centre + random.uniform(-0.3, 0.3, (5, 2)) * width, 1)
        levels = np.split(targets([face], 256), [32 * 32, 32 * 32 + 16 * 16])
        outputs = [level[:, columns] for columns in np.s_[:1, 1:2, 2:6, 6:] for level in levels]
        scores, boxes, landmarks = heads.yunet(outputs, 256, 0.9)
        assert len(scores) and abs(boxes - face.box).max() < 0.01 and abs(landmarks - face.landmarks).max() < 0.01
