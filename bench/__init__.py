"""Benchmarks, each beside a peer. docs/performance.md says how to run them."""
