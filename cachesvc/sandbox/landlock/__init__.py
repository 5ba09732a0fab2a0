"""The sandbox for where no namespace can be had: Landlock for files, seccomp for the rest.

Nothing can be mounted, so what a container would show at the path P really lies at STEADY + P, in a
steady folder of the store, and the host's tools stay where they are.

Two layers work together. Landlock is the wall: the kernel refuses to open or change anything else,
whatever the build does. The Gate answers the tracer's notifications. It makes the wall look like a
container, so that a build takes the same turns as under bubblewrap: a hidden file is absent rather
than forbidden, and /tmp is the job's own. It also closes what Landlock leaves open. A waiting call
can have its memory changed by another thread, so there the Gate never checks a call and then lets
it go on. It refuses, decides by registers alone, or makes the call itself.

`fence` and `terms` are for the caller, and the other modules run in the supervisor.
"""
