"""The benchmark. `bench/run` starts it, and docs/performance.md describes it."""
