"""The built-in detector: a student of YuNet, with the same outputs."""
