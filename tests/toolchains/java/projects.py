"""Small Maven and Gradle projects, and Debian's Maven repository served as their registry."""

import base64
import contextlib
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

DEBIAN = Path("/usr/share/maven-repo")
TOKEN = "planted-token-5f2c9e"
LANG = "org/apache/commons/commons-lang3"
SOURCE = "src/main/java/App.java"
APP = """import org.apache.commons.lang3.StringUtils;

public class App {
    public static void main(String[] words) {
        System.out.println(StringUtils.reverse("one"));
    }
}
"""


def newest(folder):
    versions = [path.name for path in (DEBIAN / folder).iterdir()]
    numbered = [name for name in versions if name.replace(".", "").isdigit()]
    return max(numbered, key=lambda name: [*map(int, name.split("."))])


def dependency(group, name, version, scope="compile"):
    return (
        f"<dependency><groupId>{group}</groupId><artifactId>{name}</artifactId>"
        f"<version>{version}</version><scope>{scope}</scope></dependency>"
    )


def pom(name="app", dependencies=None, more="", build=""):
    """Debian has only one working version of each plugin."""
    plugins = "".join(
        f"<plugin><artifactId>maven-{each}-plugin</artifactId><version>"
        f"{newest(f'org/apache/maven/plugins/maven-{each}-plugin')}</version></plugin>"
        for each in ("clean", "resources", "compiler", "surefire", "jar", "install")
    )
    if dependencies is None:
        dependencies = dependency("org.apache.commons", "commons-lang3", newest(LANG))
    return f"""<project><modelVersion>4.0.0</modelVersion>
<groupId>demo</groupId><artifactId>{name}</artifactId><version>1</version>
<properties><maven.compiler.release>11</maven.compiler.release>
<maven.compiler.source>11</maven.compiler.source><maven.compiler.target>11</maven.compiler.target>
<project.build.sourceEncoding>UTF-8</project.build.sourceEncoding></properties>
<dependencies>{dependencies}</dependencies>{more}
<build>{build}<pluginManagement><plugins>{plugins}</plugins></pluginManagement></build>
</project>
"""


def maven_settings(url, password=TOKEN):
    return f"""<settings>
<mirrors><mirror><id>private</id><mirrorOf>central</mirrorOf><url>{url}</url></mirror></mirrors>
<servers><server><id>private</id><username>someone</username><password>{password}</password>
</server></servers></settings>
"""


def gradle_folder():
    """Where scripts/test-heavy installs it, but without conda's JDK beside it."""
    return Path(sys.prefix, "conda/bin/gradle").resolve(strict=True).parent


def gradle_project():
    return {
        "settings.gradle": "rootProject.name = 'app'\n",
        "build.gradle": "plugins { id 'java' }\nrepositories { mavenCentral() }\n"
        f"dependencies {{ implementation 'org.apache.commons:commons-lang3:{newest(LANG)}' }}\n",
        SOURCE: APP,
    }


def gradle_mirror(url):
    """An init script, as a company would hand out."""
    return f"""allprojects {{
    repositories.withType(MavenArtifactRepository) {{
        url = "{url}"
        allowInsecureProtocol = true
        credentials {{ username = "someone"; password = "{TOKEN}" }}
    }}
}}
"""


class _Handler(SimpleHTTPRequestHandler):
    def send_head(self):
        self.server.requests.append(self.path)
        # Maven 3.8 adds this version to every plugin that names none, and Debian lacks it.
        self.path = self.path.replace("1.1/plexus-utils-1.1.jar", "2.x/plexus-utils-2.x.jar")
        expected = "Basic " + base64.b64encode(f"someone:{TOKEN}".encode()).decode()
        if self.headers["Authorization"] == expected:
            return super().send_head()
        self.send_response(401)
        self.send_header("WWW-Authenticate", 'Basic realm="private"')
        self.send_header("Content-Length", "0")
        self.end_headers()
        return None

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def registry(folder=DEBIAN):
    """Serves a folder to whoever has the token. It has `url` and a list of `requests`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_Handler, directory=folder)) as server:
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()
