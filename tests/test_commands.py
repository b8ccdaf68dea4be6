"""`inspect`, `doctor`, `bench`, and the package as it is installed."""

import ast
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from conftest import need

ROOT = Path(__file__).parents[1]
MAY_IMPORT = {
    "engines": set(),
    "faces": {"engines"},
    "gallery": {"faces", "engines"},
    "review": {"gallery", "faces", "engines"},
    "stream": {"gallery", "faces", "engines"},
    "trainer": {"faces", "engines"},
}


def test_inspect_lists_faces_and_stores_nothing(stillyou, photo, home):
    done = stillyou("inspect", "--json", photo["a"], "missing.jpg")
    (face,) = done.lines
    assert done.status == 1 and "missing.jpg: no such file" in done.err
    assert face.keys() >= {"source", "box", "age", "age_low", "age_high", "occluded"}
    assert 45 < face["box"][2] - face["box"][0] < 90
    assert not home.exists()


def test_doctor_passes_and_names_what_fails(stillyou, enrol, tmp_path):
    enrol("a")
    assert stillyou("doctor").status == 0
    done = stillyou("doctor", "--json", "--pack", tmp_path)
    assert done.status == 1 and [line["check"] for line in done.lines if not line["ok"]] == ["pack"]


def test_bench_finds_the_people_it_films(stillyou, data, mediamtx):
    done = stillyou("bench", "--json", "--data", data, "--seconds", 10, "--cameras", 2, "--live-seconds", 16)
    results = {line["measure"]: (line["value"], line["unit"]) for line in done.lines}
    assert done.status == 0
    assert results["found walking"] == results["search finds of what the usual script does"] == (1, "of 1")
    assert results["wrong or repeated sightings"][0] == 0
    assert results["found on 2 cameras"][0] >= 1


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_imports_point_one_way(folder):
    imported = {
        node.module.split(".")[1]
        for path in (ROOT / folder).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("stillyou.")
    }
    assert imported & {*MAY_IMPORT, "tools"} <= MAY_IMPORT[folder] | {folder}


def test_the_wheel_searches_outside_the_checkout_without_the_trainer(pack, photo, tmp_path):
    need((ROOT / ".git").exists() and shutil.which("git"), "a git checkout")
    listed = subprocess.check_output(
        ["git", "ls-files", "--cached", "--others", "--exclude-standard"], cwd=ROOT, text=True
    )
    for name in filter(lambda name: (ROOT / name).exists(), listed.splitlines()):
        (tmp_path / "source" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / "source" / name)
    site = tmp_path / "site"
    install = [
        "install",
        "--quiet",
        "--no-deps",
        "--no-build-isolation",
        "--no-index",
        "--target",
        site,
        tmp_path / "source",
    ]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    shutil.rmtree(tmp_path / "source")
    (site / "stillyou" / "trainer" / "__init__.py").write_text("raise ImportError")
    (site / "torch.py").write_text("raise SystemExit('torch was imported')")

    def run(*arguments):
        environment = os.environ | {"PYTHONPATH": str(site), "STILLYOU_HOME": "home", "STILLYOU_PACK": pack.location}
        return subprocess.check_output([sys.executable, *arguments], cwd=tmp_path, env=environment, text=True)

    assert run("-c", "import stillyou.stream as s; print(s.__file__)").startswith(str(site))
    run("-m", "stillyou", "enroll", "--case", "A", photo["a"])
    run("-m", "stillyou", "search", photo["a"], "--report", "found.html")
    assert "1 sighting" in (tmp_path / "found.html").read_text()
    run("-m", "stillyou", "demo", "--pack", "builtin")
    assert "1 sighting" in (tmp_path / "stillyou-demo.html").read_text()


def test_the_images_are_built_from_every_package_and_their_health_check_follows_the_heartbeat(tmp_path):
    folders = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["package-dir"].values()
    assert {f"!{folder}" for folder in folders} <= set(
        (ROOT / "docker" / "Dockerfile.dockerignore").read_text().split()
    )
    check = re.search(r"^HEALTHCHECK .* CMD (.*)", (ROOT / "docker" / "Dockerfile").read_text(), re.M)[1]

    def healthy():
        return (
            subprocess.run(
                check, shell=True, env=os.environ | {"STILLYOU_HEARTBEAT": str(tmp_path / "beat")}
            ).returncode
            == 0
        )

    assert not healthy()
    (tmp_path / "beat").touch()
    assert healthy()
    os.utime(tmp_path / "beat", (0, 0))
    assert not healthy()
