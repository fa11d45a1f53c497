"""The scenarios of benchmarks.scale. Each has `run_benchmark(cluster, scale)`; `scale=10` is full size."""
