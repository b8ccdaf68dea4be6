"""Ageing in a recogniser's embedding space, after Deb, Aggarwal and Jain (arXiv 2003.08788).

A photo's template for an age group is made in three steps. What the face shares with strangers who are like it is taken
away, since that is mostly its age. The rest is moved as people's faces were seen to move while they grew. Then the
directions in which one person's photos differ are played down. The result is no face's embedding, but the direction in
which to look for the person among strangers of that age.
"""

import hashlib
import io
import zipfile
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Self

import numpy as np

from stillyou.arrays import Floats, unit
from stillyou.faces.groups import MIDDLES

FORMAT = 1
FAR = 0.5  # a step in `growth`: from 5 years to 11, or from 30 to 54
PARTS = (0.4, 0.75)  # of a photo's strength, without a step and with a far one. The rest is its own template's


def growth(years: float | Floats, later: float | Floats) -> Floats:
    """How much of a face's change lies between two ages, from -1 to 1. A child's year counts more than an adult's."""
    return np.tanh(np.log((np.add(later, 3)) / np.add(years, 3)))


def centred(embeddings: Floats, means: Floats) -> Floats:
    """Less the means of the cohorts that they are like. Those blend, so that no face lies on a border."""
    nearness = (embeddings @ means.T - (means**2).sum(1) / 2) * means.shape[1] / 2
    shares = np.exp(nearness - nearness.max(-1, keepdims=True))
    return embeddings - shares / shares.sum(-1, keepdims=True) @ means


@dataclass(frozen=True)
class Ageing:
    weights: str
    people: int
    means: Floats  # (cohorts, dimensions): of the calibration's cohorts, and then of the ageing's own
    covariances: Floats  # of its own: the people that it learnt from, by age
    steadying: Floats  # (dimensions, dimensions), symmetric
    drifts: Floats  # (2, dimensions, dimensions): with a whole step down in `growth`, and with one up
    margins: Floats  # (2,): what the templates add to the strength of look-alikes, without a step and with a far one
    generator: str = ""  # the hash of the progression model that earned `generated`
    generated: float = 0.0  # the weight of a generated face's embedding in a template

    @cached_property
    def key(self) -> str:
        """The hash that its templates carry."""
        arrays = b"".join(array.tobytes() for array in (self.means, self.steadying, self.drifts))
        return hashlib.sha256(f"{self.weights} {self.generator} {self.generated}".encode() + arrays).hexdigest()[:16]

    def person(self, embeddings: Floats) -> Floats:
        """What sets the faces apart, and lasts."""
        return unit(centred(embeddings, self.means) @ self.steadying)

    def templates(self, embedding: Floats, years: float, generated: Floats | None = None) -> Floats:
        """(groups, dimensions). `generated` are the embeddings of the face as generated in each group."""
        person, steps = self.person(embedding), growth(years, MIDDLES)[:, None]
        down, up = person @ self.drifts
        aged = unit(person + abs(steps) * np.where(steps > 0, up, down))
        if generated is not None:
            aged += self.generated * (self.person(generated) - aged)
        return unit(aged @ self.steadying).astype(np.float32)

    def counts(self, years: Floats, later: Floats) -> tuple[Floats, Floats]:
        """The part that templates for these ages have in a photo's strength, and the margin that is taken off it."""
        steps, ends = abs(growth(years, later)), (FAR / 2, FAR)
        return np.interp(steps, ends, PARTS), np.interp(steps, ends, self.margins)

    def to_bytes(self) -> bytes:
        stored = {field.name: getattr(self, field.name) for field in fields(self)}
        np.savez_compressed(file := io.BytesIO(), format=FORMAT, **stored)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        try:
            with np.load(io.BytesIO(content)) as stored:
                if stored["format"] != FORMAT:
                    raise ValueError("written by a newer stillyou")
                arrays = {field.name: stored[field.name] for field in fields(cls)}
        except (KeyError, EOFError, TypeError, zipfile.BadZipFile):
            raise ValueError("not written by `stillyou calibrate --ages`") from None
        return cls(**{name: array if array.ndim else array.item() for name, array in arrays.items()})
