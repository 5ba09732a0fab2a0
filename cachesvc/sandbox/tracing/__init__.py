"""The seccomp tracer, which runs inside the supervisor process."""
