"""The HTTP API, one file for each kind of thing. The pages change nothing but through it."""
