"""Give a build what the user's own command would find, once it has asked for it.

A build starts with its sources and its known tools. Its trace shows what else it looked for: a
program, an interpreter's search path, a package, a git-ignored file, git's data, the checkout's own
path. That is remembered for the command, and the request starts over if it would now be given more.
The Steps that ran are reused.

An Entry says what its build asked for, and a hit is held to the same test as a miss. So a result is
delivered only if the build would ask for nothing that this checkout could add.
"""
