"""Configs of small networks, for the sets of the `folder` fixture."""

import json

from conftest import SHARED


def config(folder, name, model="detector", age=None, progression=None, **settings):
    settings = {
        "model": model,
        "teachers": str(SHARED / "models" / "teachers"),
        "faces": ["faces"],
        "scenes": ["rooms"] * (model == "detector"),
        "strangers": ["strangers"],
        "steps": 36,
        "batch_size": 8,
        "learning_rate": 0.01,
    } | settings
    lines = [f"{key} = {json.dumps(value)}" for key, value in settings.items()]
    network = "[network]\nwidths = [8, 16, 24, 32]\ndepths = [1, 1, 1, 1]\n"
    name_of_table, keys = ("age", age) if age else ("progression", progression or {})
    table = [f"[{name_of_table}]", *(f"{key} = {json.dumps(value)}" for key, value in keys.items())]
    (folder / f"{name}.toml").write_text("\n".join([*lines, network, *table]))
    return folder / f"{name}.toml", "--out", folder / name


def total_loss(point):
    return sum(value for key, value in point.items() if key.startswith("loss"))
