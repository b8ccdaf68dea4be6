"""Trains, exports and evaluates the models. Nothing that runs a search imports this."""
