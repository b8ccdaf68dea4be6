"""The inpainter: DeepFill v2 (Yu et al., 2019) at the size of a chip, with an identity loss."""
