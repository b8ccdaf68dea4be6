"""A model's card: its data and their terms, its method, its figures and its limits."""

from collections.abc import Sequence

import jinja2

from stillyou.trainer.evaluation import Figure
from stillyou.trainer.run import Checkpoint, Run, validation

CREDITS = {
    "utkface": "UTKFace, by Zhang, Song and Qi; non-commercial research",
    "cacd-vs": "CACD-VS, by Chen, Chen and Hsu; research",
    "scenes": "samples of ImageNet; research",
    "fgnet": "FG-NET, by Lanitis et al.; research. Of figures on FG-NET, only ages hold: they are of other people",
    "morph": "MORPH II, by Ricanek and Tesafaye; the terms of your licence",
    "cacd": "CACD, by Chen, Chen and Hsu; research. It holds the people of CACD-VS, whose figures are void",
    "calfw": "CALFW, by Zheng, Deng and Hu; research. It holds the people of LFW, whose figures are void",
}


def licence(state: Checkpoint) -> str:
    return "non-commercial research, as its training data" if CREDITS.keys() & state.sets else "as its training data"


def card(run: Run, state: Checkpoint, figures: Sequence[Figure]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("stillyou.trainer", ""),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    last = state.history[-1] if state.history else {}
    return environment.get_template(f"{run.config.model}/card.md.jinja").render(
        config=run.config,
        sets=[(CREDITS.get(name, f"{name}, its owner's own"), count) for name, count in state.sets.items()],
        licence=licence(state),
        pictures=state.past.pictures,
        hours=state.past.seconds / 3600,
        validation=validation(last),
        finished=bool(state.finish),
        figures=figures,
    )
