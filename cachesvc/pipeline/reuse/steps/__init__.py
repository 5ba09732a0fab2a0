"""Steps: the whole build's principle, applied to its parts. No build tool runs in a used folder.

A Step is a process from its exec until it and its descendants have ended. It is closed if its key
(`keys`), what it saw and what it left (`footprint`) are all there is to it. Two ways use closed
Steps, and neither knows what a compiler is:

- Replay runs the command on the sources alone, and stands a stored Step in for each exec whose key
  and Observations it shares (`shelf`, and sandbox/steps/replay.py).
- Patch starts from the `record` of the last build that passed, runs only the Steps that saw a
  change (`patch`), and puts each in its predecessor's place if nothing else can tell (`splice`).

docs/internals/steps.md has the argument in prose.
"""
