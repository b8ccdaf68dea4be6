"""`stillyou train`."""

from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer
from filelock import FileLock, Timeout

from stillyou.errors import StillyouError, UsageError
from stillyou.tools import output
from stillyou.tools.options import DEFAULT_HOME, Home, Json
from stillyou.tools.startup import require_trainer


def train(
    what: Annotated[Path, typer.Argument(metavar="CONFIG.toml|RUN", help="A config, or a run's folder to resume.")],
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", file_okay=False, help="The run's folder.", show_default="runs/CONFIG"),
    ] = None,
    hours: Annotated[
        float | None, typer.Option(help="End after this long in all. The learning rate falls to fit.")
    ] = None,
    home: Home = DEFAULT_HOME,
    json: Json = False,
) -> None:
    """Train a model. The same command resumes it."""
    if hours is not None and not 0 < hours < 1e6:
        raise UsageError("--hours is a number above 0.")
    if out and what.is_dir():
        raise UsageError(f"{what}: a run resumes in its own folder. Leave out --out.")
    require_trainer()
    from torch import OutOfMemoryError

    from stillyou.trainer import loop
    from stillyou.trainer.config import read_config
    from stillyou.trainer.devices import take_place
    from stillyou.trainer.labelling import Cache
    from stillyou.trainer.run import RECIPES, Run

    run = Run.open(what) if what.is_dir() else Run.begin(out or Path("runs", what.stem), read_config(what))
    run = replace(run, hours=hours or run.hours)
    with take_place() as place:
        first = place.rank == 0
        output.messages.quiet = not first
        try:
            with FileLock(run.folder / ".lock", timeout=0) if first else nullcontext():
                start = run.start()
                if first:
                    run.write_plan()
                faces = run.folder.resolve().parent / "aligned"
                cache = Cache(faces, Path(run.config.teachers), output.tracked, output.notice)
                recipe = RECIPES[run.config.model](run.config, cache)
                start.sets = {**recipe.inherited, **start.sets, **cache.counts}
                output.say(f"Training the {run.config.model} model on {place}. Curves and samples: {run.folder}")
                with output.progress() as bar:
                    task = bar.add_task("Training", total=1)
                    for state in loop.train(run, start, recipe, place):
                        bar.update(task, completed=state.progress, description=f"Step {state.step:,}")
                        if first and state.history and state.history[-1]["step"] == state.step:
                            _show(state.history[-1], json)
        except Timeout:
            raise UsageError(f"{run.folder}: another `stillyou train` is working in it.") from None
        except OutOfMemoryError:
            raise StillyouError(f'{run.folder}: the GPU is out of memory. Lower "batch_size".') from None
        finally:
            output.messages.quiet = False
    if first:
        output.say(f"The run is complete. Make a pack of it: stillyou export {run.folder} --out DIR")


def _show(point: dict[str, float], json: bool) -> None:
    if json:
        output.json_line(point)
    else:
        output.say("; ".join(f"{name} {value:,.{0 if name == 'step' else 3}f}" for name, value in point.items()))
