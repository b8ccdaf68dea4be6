"""What `stillyou bench` measures."""
