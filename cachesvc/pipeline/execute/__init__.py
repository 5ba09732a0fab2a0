"""One run of a build: fetch its dependencies, stage its sources, run it, collect its outputs."""
