"""Data sets and the evaluation protocols. Nothing that runs a search imports this."""
