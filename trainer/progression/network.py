"""All of AGR-GAN's players, so that one loop steps and saves them. An export holds the generator alone."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn import functional

from stillyou.faces.align import CHIP_PX
from stillyou.faces.groups import GROUPS
from stillyou.faces.progress import GENDER, SOURCE, TARGET
from stillyou.trainer.config import Config
from stillyou.trainer.progression import projected, published
from stillyou.trainer.progression.residual import Editor

JITTER_PX = 6


class AgrGan(nn.Module):
    """A loss whose weight is 0 has no network either."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self._settings = settings = config.progression
        self.generator = (Editor if settings.generator == "residual" else published.Autoencoder)(config.network)
        own = settings.critics == "projected"
        if settings.face:
            self.d_face = projected.FaceDiscriminator() if own else published.FaceDiscriminator(config.network)
        if settings.encoder:
            self.d_enc = published.CodeDiscriminator()
        if settings.age_gap:
            self.estimator = projected.GroupEstimator() if own else published.GroupEstimator()

    def forward(self, labelled: Tensor, groups: Tensor | None = None, teacher: nn.Module | None = None) -> Any:
        """The new faces. Given the faces' true `groups`, the terms of equation 7 instead, and the critics' own."""
        real, labels = labelled[:, :, :CHIP_PX], (labelled[:, 0, CHIP_PX] + 1) / 2
        source, target, gender = labels[:, SOURCE], labels[:, TARGET], labels[:, GENDER]
        made, code = self.generator(real, source, target, gender)
        if groups is None or teacher is None:
            return made

        settings = self._settings
        (person, of_real), (likeness, of_made) = _seen(teacher, real, made)
        change = made - real
        drawn = change if settings.generator == "residual" else made  # the photo's own edges are no ghosts
        terms = {
            "identity": 1 - functional.cosine_similarity(likeness.float(), person.float()).mean(),  # equation 2
            "variation": drawn.diff(dim=2).abs().mean() + drawn.diff(dim=3).abs().mean(),  # equation 6
            "pixels": functional.avg_pool2d(change, 8).abs().mean(),
        }
        critics = {}
        if settings.age_gap:
            odds = self.estimator(of_real)
            critics["estimator"] = functional.cross_entropy(odds, groups) + _group_error(odds, groups)
            terms["age_gap"] = _group_error(_fixed(self.estimator, of_made), target.argmax(1))  # equation 3
        if settings.face:  # equation 4
            true = torch.cat([functional.one_hot(groups, len(GROUPS)), gender], 1)
            asked = torch.cat([target, gender], 1)[None]
            on_real, on_mislabelled = self.d_face(of_real, torch.cat([true[None], asked]))
            on_made = self.d_face([maps.detach() for maps in of_made], asked)
            critics["D_face"] = _surprise(on_real) + _surprise(-on_made)
            if settings.critics == "projected":  # a real face of quite another age is no more what was asked for
                critics["D_face"] += _surprise(-on_mislabelled, (groups - target.argmax(1)).abs()[:, None] > 1)
            terms["face"] = _surprise(_fixed(self.d_face, of_made, asked))
        if settings.encoder:  # equation 5
            critics["D_enc"] = _surprise(self.d_enc(2 * torch.rand_like(code) - 1)) + _surprise(
                -self.d_enc(code.detach())
            )
            terms["encoder"] = _surprise(_fixed(self.d_enc, code))
        return {name: weight * term for name, term in terms.items() if (weight := getattr(settings, name))} | critics


def _seen(teacher: nn.Module, real: Tensor, made: Tensor) -> list[tuple[Tensor, list[Tensor]]]:
    """Of both: the teacher's embedding, and the pixels with the teacher's maps, scaled as the real ones spread.

    They are cropped at random first, or the generator learns a pattern that pleases the critics' grid and nobody else.
    """
    top, left, bottom, right = torch.randint(JITTER_PX, (4,)).tolist()
    window = ..., slice(top, CHIP_PX - bottom), slice(left, CHIP_PX - right)
    real, made = (
        functional.interpolate(faces[window], CHIP_PX, mode="bilinear").contiguous(memory_format=torch.channels_last)
        for faces in (real, made)
    )
    answers = [teacher(faces) for faces in (real, made)]
    spreads = [torch.std_mean(maps, (0, 2, 3), keepdim=True) for maps in answers[0][1]]
    return [
        (embedding, [faces, *((maps - mean) / (std + 1e-3) for maps, (std, mean) in zip(stages, spreads, strict=True))])
        for faces, (embedding, stages) in zip((real, made), answers, strict=True)
    ]


def _fixed(critic: nn.Module, *inputs: Any) -> Tensor:
    """The critic's answer, from which only the generator learns."""
    return functional_call(critic, {name: weights.detach() for name, weights in critic.named_parameters()}, inputs)


def _surprise(odds: Tensor, counts: Tensor | int = 1) -> Tensor:
    """Minus the log of the sigmoid. The generator takes this form of equation 4 too, since it does not saturate."""
    return (functional.softplus(-odds.float()) * counts).mean()


def _group_error(odds: Tensor, groups: Tensor) -> Tensor:
    return (odds.softmax(1) @ torch.arange(float(len(GROUPS)), device=odds.device) - groups).abs().mean()
