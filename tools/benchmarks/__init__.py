"""Measurements of the whole product, on staged footage."""
