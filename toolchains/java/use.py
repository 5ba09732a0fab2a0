"""Works out what a build needs of Java: a JDK, and whatever Maven or Gradle adds."""

import posixpath

from toolchains.interface import Task
from toolchains.java import stands_for
from toolchains.java.tools import chosen_jdk
from toolchains.records import Need, Use


def use(task: Task) -> Use:
    steps = tuple((stands_for(step) or step[0], *step[1:]) for step in task.steps)
    task = task._replace(steps=steps)
    programs = {posixpath.basename(step[0]) for step in steps}
    if not task.is_direct:
        names = {name for folder in task.folders for name in task.sources.names(folder)}
        programs = {"mvn" if "pom.xml" in names else "gradle"}
    parts = []
    if "mvn" in programs:
        from toolchains.java import maven

        parts.append(maven.use(task))
    if "gradle" in programs:
        from toolchains.java import gradle

        parts.append(gradle.use(task))
    return Use(
        needs=(Need("java"), Need("javac"), *(need for part in parts for need in part.needs)),
        environment={name: text for part in parts for name, text in part.environment.items()},
        fetches=tuple(fetch for part in parts for fetch in part.fetches),
        steps=steps if task.is_direct else (),
        path_first=(*chosen_jdk(), *(each for part in parts for each in part.path_first)),
    )
