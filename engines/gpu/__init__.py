"""NVIDIA GPUs: memory and streams, TensorRT's builder, the engine cache and the runner."""
