"""A model's card: its data and their terms, its method, its figures and its limits."""

from collections.abc import Sequence
from pathlib import Path

import jinja2

from stillyou.trainer.evaluation import Figure
from stillyou.trainer.layouts import PhotoSet
from stillyou.trainer.run import Run

CREDITS = {
    "utkface": "UTKFace, by Zhang, Song and Qi; non-commercial research",
    "cacd-vs": "CACD-VS, by Chen, Chen and Hsu; research",
    "scenes": "samples of ImageNet; research",
    "fgnet": "FG-NET, by Lanitis et al.; research. Figures on FG-NET are void for this model",
    "morph": "MORPH II, by Ricanek and Tesafaye; the terms of your licence",
    "cacd": "CACD, by Chen, Chen and Hsu; research. It holds the people of CACD-VS, whose figures are void",
    "calfw": "CALFW, by Zheng, Deng and Hu; research. It holds the people of LFW, whose figures are void",
}


def training_sets(run: Run) -> list[PhotoSet]:
    """Those of the runs that it started from too."""
    earlier = training_sets(Run.open(Path(run.config.start_from))) if run.config.start_from else []
    own = [PhotoSet(Path(path)) for path in (*run.config.faces, *run.config.scenes)]
    return list({photos.path: photos for photos in (*earlier, *own)}.values())


def licence(sets: Sequence[PhotoSet]) -> str:
    public = any(photos.name in CREDITS for photos in sets)
    return "non-commercial research, as its training data" if public else "as its training data"


def card(run: Run, sets: Sequence[PhotoSet], figures: Sequence[Figure]) -> str:
    _, state = run.trained()
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("stillyou.trainer", ""),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    last = state.history[-1] if state.history else {}
    return environment.get_template(f"{run.config.model}/card.md.jinja").render(
        config=run.config,
        sets=[(CREDITS.get(s.name, f"{s.name}, its owner's own"), len(s.of_split("train"))) for s in sets],
        licence=licence(sets),
        pictures=state.earlier_pictures + state.pictures,
        hours=(state.earlier_seconds + state.seconds) / 3600,
        validation={name: value for name, value in last.items() if not name.startswith(("loss", "step", "hours"))},
        figures=figures,
    )
