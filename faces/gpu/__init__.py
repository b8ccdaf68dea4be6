"""Detection and alignment for frames that stay on a GPU."""
