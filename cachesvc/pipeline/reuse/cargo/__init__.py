"""Keep cargo's own incremental state, less whatever the trace shows an edit to have touched.

`tracking` learns from a build what each compile and build script looked at and wrote. `invalidate`
says what an edit undoes, and checks the build that followed.
"""
