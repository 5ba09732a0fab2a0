"""Run make again in a used workspace, where the trace shows that this gives a clean build's result.

`memory` keeps what the traces taught, `decide` says what an edit undoes, and `audit` checks the
build that followed.
"""
