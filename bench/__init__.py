"""Benchmarks, each beside a peer. Run one with `python -m bench.NAME`."""
