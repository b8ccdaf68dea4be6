"""Detection, alignment and embedding: arrays in, arrays out."""
