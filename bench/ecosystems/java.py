"""Maven and Gradle on a program that uses commons-lang, with Debian's repository as registry."""

import os
from functools import partial

from bench.ecosystems.case import Case
from tests.toolchains.java import projects as java


def _put(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def _write(files, url, folder, home):
    _put(folder, files)
    settings = {
        ".m2/settings.xml": java.maven_settings(url),
        ".gradle/init.gradle": java.gradle_mirror(url),
        ".gradle/gradle.properties": "org.gradle.daemon.idletimeout=60000\n",
    }
    _put(home, settings)
    return {
        "HOME": str(home),
        "MAVEN_OPTS": f"-Duser.home={home}",
        "GRADLE_USER_HOME": f"{home}/.gradle",
        "PATH": f"{java.gradle_folder()}:{os.environ['PATH']}",
    }


def _edit(folder, number):
    (folder / java.SOURCE).write_text(java.APP.replace("one", str(number)))


def cases():
    with java.registry() as server:
        write = partial(_write, {"pom.xml": java.pom(), java.SOURCE: java.APP}, server.url)
        yield Case("Maven", write, (), ("mvn", "--batch-mode", "-DskipTests", "package"), _edit)
        write = partial(_write, java.gradle_project(), server.url)
        yield Case("Gradle", write, (), ("gradle", "assemble"), _edit)
