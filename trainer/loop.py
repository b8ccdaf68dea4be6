"""The training loop of every model."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, Dataset

from stillyou.arrays import Array
from stillyou.errors import StillyouError
from stillyou.trainer import curves, unfolding
from stillyou.trainer.devices import Place
from stillyou.trainer.optimiser import optimisers, plateau_share, rate_share
from stillyou.trainer.recipe import Batch, Recipe
from stillyou.trainer.run import Checkpoint, Run, validation

SAVE_EVERY_S = 60
REPORTS = 12  # over a run; and one at least every `REPORT_EVERY_S`
REPORT_EVERY_S = 1200


@dataclass(frozen=True)
class Batches(Dataset[dict[str, Array]]):
    """A batch follows from the seed and its step, so a resumed run sees what an unbroken one would have."""

    draw: Callable[[np.random.Generator], dict[str, Array]]
    seed: tuple[int, ...]

    def __getitem__(self, step: int) -> dict[str, Array]:
        return self.draw(np.random.default_rng([*self.seed, step]))


def train(run: Run, state: Checkpoint, recipe: Recipe, place: Place) -> Iterator[Checkpoint]:
    """Gives the state after each step. Its `history` has grown if the step was reported on."""
    config, network = run.config, run.network(state)
    for module in (network, recipe.helpers):
        module.to(place.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    if not state.step:
        drawn = recipe.draw(np.random.default_rng(config.seed))
        first = {name: torch.from_numpy(array).to(place.device) for name, array in drawn.items()}
        if state.network:
            unfolding.settle(network, lambda: recipe.losses(network, first, 0))
        else:
            recipe.initialise(network, first)
    steppers = optimisers(network, config)
    for stepper, saved in zip(steppers, state.optimisers, strict=False):
        stepper.load_state_dict(saved)
    shared = DistributedDataParallel(network) if place.processes > 1 else network

    if run.progress(state) == 1:
        return
    state.progress, state.finish = run.progress(state), {}
    began, save_at_s = time.monotonic() - state.seconds, state.seconds + SAVE_EVERY_S
    reports = min(REPORTS, 1 + config.steps // 30)
    recent: dict[str, list[float]] = defaultdict(list)
    for batch in _batches(run, recipe, network, state, place):
        batch = {name: tensor.to(place.device, non_blocking=True) for name, tensor in batch.items()}
        torch.manual_seed(hash((config.seed, state.step, place.rank)))  # for dropout, as `Batches` does for pictures
        with torch.autocast(place.device.type, torch.bfloat16, enabled=place.bf16):
            losses = recipe.losses(shared, batch, state.progress)
        network.zero_grad()
        torch.stack(list(losses.values())).sum().backward()  # type: ignore[no-untyped-call]
        if not nn.utils.clip_grad_norm_(network.parameters(), 10).isfinite():
            raise StillyouError(f'{run.folder}: training diverged at step {state.step:,}. Lower "learning_rate".')
        share = (
            place.agreed(_plateau(recipe, state)) if config.plateau_steps else rate_share(state.step, state.progress)
        )
        for stepper in steppers:
            stepper.param_groups[0]["lr"] = config.learning_rate * share
            stepper.step()
        for name, loss in losses.items():
            recent[f"loss: {name}"].append(loss.item())

        state.step += 1
        state.pictures += place.processes * len(next(iter(batch.values())))
        state.seconds = place.agreed(time.monotonic() - began)
        before, state.progress = state.progress, run.progress(state)
        reported_s = 3600 * state.history[-1]["hours"] if state.history else 0
        due = int(state.progress * reports) > int(before * reports) or state.seconds > reported_s + REPORT_EVERY_S
        if config.plateau_steps:
            due = state.step % config.plateau_steps == 0 or state.progress == 1
        if place.rank == 0 and due:
            _report(run, recipe, network, state, {name: float(np.mean(values)) for name, values in recent.items()})
            recent.clear()
        if place.rank == 0 and (due or state.seconds > save_at_s):
            state.network, state.optimisers = network.state_dict(), [stepper.state_dict() for stepper in steppers]
            saving = time.monotonic()
            run.save(state)
            save_at_s = state.seconds + max(SAVE_EVERY_S, 20 * (time.monotonic() - saving))  # gigabytes, for Swin-L
        yield state
        if state.progress == 1:
            return


def _plateau(recipe: Recipe, state: Checkpoint) -> float:
    watched = [next(iter(validation(point).values())) for point in state.history]
    return plateau_share([value if recipe.lower_is_better else -value for value in watched])


def _batches(run: Run, recipe: Recipe, network: nn.Module, state: Checkpoint, place: Place) -> Iterator[Batch]:
    """The loader starts anew after each review, since its processes hold a copy of what `draw` knew."""
    seed, every = (run.config.seed, state.earlier_pictures), recipe.review_every or run.config.steps
    while state.step < run.config.steps:
        if state.step and state.step % every == 0:
            with torch.no_grad():
                state.memory = recipe.review(network.eval(), state.memory, np.random.default_rng([*seed, state.step]))
            network.train()
        recipe.remember(state.memory)
        yield from DataLoader(
            Batches(recipe.draw, (*seed, place.rank)),
            batch_size=None,
            sampler=range(state.step, min((state.step // every + 1) * every, run.config.steps)),
            num_workers=place.loaders,
            pin_memory=place.device.type == "cuda",
        )


@torch.no_grad()
def _report(run: Run, recipe: Recipe, network: nn.Module, state: Checkpoint, losses: dict[str, float]) -> None:
    figures, samples = recipe.validate(network.eval())
    if state.progress == 1:
        state.finish = recipe.finish(network)
    network.train()
    state.history.append({"step": state.step, "hours": state.seconds / 3600, **losses, **figures})
    curves.write(run.folder, state.history, samples)
