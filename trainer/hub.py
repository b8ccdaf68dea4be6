"""Networks that have learnt from ImageNet, from the model hub."""

from typing import Any

import timm
from torch import nn

from stillyou.errors import UsageError


def pretrained(name: str, **options: Any) -> nn.Module:
    try:
        return timm.create_model(name, pretrained=True, **options)
    except Exception as error:  # the hub's client lets its HTTP library's own errors through
        raise UsageError(
            f"{name}: its weights cannot be had from the model hub ({type(error).__name__}). Fetch them on another "
            'machine and copy HF_HOME, or set "pretrained" to false.'
        ) from error
