"""The review desk: its pages, and the HTTP API behind them."""
