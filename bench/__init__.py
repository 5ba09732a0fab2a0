"""Benchmarks, each beside a peer. docs/reference/performance.md says how to run them."""
