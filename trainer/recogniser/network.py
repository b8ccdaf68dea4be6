"""The student and its teacher. Their four stages have maps of the same sizes: 28, 14, 7 and 3 cells across."""

from pathlib import Path
from typing import Any

import timm
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from stillyou.trainer.config import Network
from stillyou.trainer.layers import Residual, convolution

DIMENSIONS = 192
TEACHER_WIDTHS = (32, 64, 100, 192)


class Student(nn.Module):
    def __init__(self, shape: Network) -> None:
        super().__init__()
        widths = shape.widths
        entries = [
            nn.Sequential(nn.InstanceNorm2d(3, eps=1e-3), convolution(3, widths[0], 4, 4, 0)),  # dim or bright alike
            *(convolution(widths[n], widths[n + 1], 2, 2, 0) for n in range(3)),
        ]
        self.stages = nn.ModuleList(
            nn.Sequential(entry, *(Residual(width) for _ in range(depth)))
            for entry, width, depth in zip(entries, widths, shape.depths, strict=True)
        )
        self.head = convolution(widths[3], DIMENSIONS, 3, 1, 0)
        # For training only: each stage's guess at the teacher's map (FitNets, Romero et al., 2015).
        self.hints = nn.ModuleList(nn.Conv2d(*pair, 1) for pair in zip(widths, TEACHER_WIDTHS, strict=True))

    def forward(self, maps: Tensor) -> Tensor | tuple[Tensor, list[Tensor]]:
        if not self.training:  # its errors on a face and on the mirror image partly cancel
            maps = torch.cat([maps, maps.flip(3)])
        stages = [maps := stage(maps) for stage in self.stages]
        embedding = self.head(maps).flatten(1)  # (batch, 192)
        if not self.training:
            return embedding.reshape(2, -1, DIMENSIONS).sum(0)
        return embedding, [hint(maps) for hint, maps in zip(self.hints, stages, strict=True)]


class Teacher(nn.Module):
    """EdgeFace-XS. Its 512 numbers are a linear map of 192, so as many directions hold its embedding."""

    def __init__(self, weights: Path) -> None:
        super().__init__()
        state = load_file(weights)
        self.body: Any = timm.create_model("edgenext_x_small", num_classes=512)
        self.body.load_state_dict(state)
        directions = torch.linalg.svd(torch.column_stack([state["head.fc.weight"], state["head.fc.bias"]]).double())[0]
        self.directions = nn.Buffer((directions * directions[0].sign())[:, :DIMENSIONS].float())
        self.requires_grad_(False).eval()

    def forward(self, pixels: Tensor) -> tuple[Tensor, list[Tensor]]:
        maps = self.body.stem(pixels)
        stages = [maps := stage(maps) for stage in self.body.stages]
        return self.body.forward_head(maps) @ self.directions, stages
