"""The supervisor's half of Steps: what must be done while a process waits in a call.

`recorder` follows the Steps of a job, `versions` the files that they use and make, and `streams`
their descriptors. `replay` ends a process at its exec, and `launcher` runs single Steps for a
Patch. Which Steps are closed, stored or run again is decided by the caller, from the Journal.
"""
