"""Turns down the directions in which two photos of one person differ: age, pose, and the student's own errors.

It is within-class covariance normalisation (Hatch et al., 2006), folded into the last layer.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from stillyou.arrays import Floats
from stillyou.trainer.labelling import Labelled
from stillyou.trainer.recogniser.network import Student

MIN_PAIRS, MAX_PAIRS = 300, 3000
FLOOR = 0.7  # of the mean variance, added to each direction's, so that none is turned up on thin evidence


def pairs_of(crops: Sequence[Labelled]) -> list[tuple[Labelled, Labelled]]:
    """Two photos of one person each; none if there are too few to learn from."""
    named = sorted((crop for crop in crops if crop.person), key=lambda crop: crop.person)
    pairs = [(first, second) for first, second in pairwise(named) if first.person == second.person]
    return pairs[:: len(pairs) // MAX_PAIRS + 1] if len(pairs) >= MIN_PAIRS else []


@torch.no_grad()
def steadied_head(network: Student, differences: Floats) -> dict[str, Tensor]:
    """Weights for its head. `differences` are those between the unit embeddings of each pair."""
    variances, directions = np.linalg.eigh(differences.T.astype(float) @ differences)
    gains = (variances / variances.mean() + FLOOR) ** -0.5
    matrix = torch.tensor(directions * gains @ directions.T, dtype=torch.float32)
    head = {name: tensor.cpu() for name, tensor in network.head.state_dict().items()}
    slope = head["1.weight"] / (head["1.running_var"] + network.head[1].eps).sqrt()
    return {
        "head.0.weight": torch.tensordot(matrix * slope, head["0.weight"], 1),
        "head.1.bias": matrix @ (head["1.bias"] - slope * head["1.running_mean"]),
        "head.1.weight": torch.ones_like(slope),
        "head.1.running_mean": torch.zeros_like(slope),
        "head.1.running_var": torch.ones_like(slope),
    }
