"""The same stages on the machines of a Ray cluster."""
