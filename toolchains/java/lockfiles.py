"""Reads the modules that a gradle.lockfile pins. Maven has no lockfile."""

from collections.abc import Mapping

from toolchains.locked import Lock, Package


def read(path: str, texts: Mapping[str, str]) -> Lock:
    """A line is `group:name:version=configuration,...`."""
    lock = {}
    for line in map(str.strip, texts[path].splitlines()):
        if line and not line.startswith(("#", "empty=")):
            module, configurations = line.split("=")
            group, name, version = module.split(":")
            is_shipped = any(map(_ships, configurations.split(",")))
            package = Package("maven", f"{group}/{name}", version)
            lock[module] = package._replace(is_for_development=not is_shipped)
    return lock


def _ships(configuration: str) -> bool:
    """runtimeClasspath, or a variant's such as releaseRuntimeClasspath, unless it is for tests."""
    is_for_tests = configuration.startswith("test") or "Test" in configuration
    return configuration.strip().lower().endswith("runtimeclasspath") and not is_for_tests
