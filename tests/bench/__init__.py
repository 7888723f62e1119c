"""The benchmark; docs/benchmarks.md has the method."""
