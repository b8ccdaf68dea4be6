"""The built-in recogniser: a student of EdgeFace."""
