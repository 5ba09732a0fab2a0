"""Libraries on loopback servers, as archives over HTTP and as repositories over git's protocol."""

import contextlib
import hashlib
import io
import socketserver
import subprocess
import tarfile
import threading

from tests.toolchains import mirrors


class Upstream:
    def __init__(self, bench):
        self.bench, self.folder = bench, bench.path / "upstream"
        self.folder.mkdir()
        self.asked, self.admits = [], lambda _: True
        self.http = self.git = ""

    def archive(self, name, files):
        """Gives its address and its SHA-256."""
        path = self.folder / f"{name}.tar.gz"
        with tarfile.open(path, "w:gz") as archive:
            for inner, text in files.items():
                member = tarfile.TarInfo(f"{name.removesuffix('-patch')}/{inner}")
                member.size = len(text)
                archive.addfile(member, io.BytesIO(text.encode()))
        return f"{self.http}/{path.name}", hashlib.sha256(path.read_bytes()).hexdigest()

    def repository(self, name, files):
        repository = self.bench.project(files, f"upstream/{name}")
        repository.commit()
        repository.url = f"{self.git}/{name}"
        return repository


@contextlib.contextmanager
def serving(bench):
    upstream = Upstream(bench)

    def admits(path, headers):
        upstream.asked.append(path)
        return upstream.admits(headers)

    class Git(socketserver.BaseRequestHandler):
        def handle(self):
            upstream.asked.append("git")
            daemon = ("git", "daemon", "--inetd", "--export-all", f"--base-path={upstream.folder}")
            subprocess.run(daemon, stdin=self.request, stdout=self.request, env=bench.env)

    with (
        mirrors.served(upstream.folder, admits) as upstream.http,
        socketserver.ThreadingTCPServer(("127.0.0.1", 0), Git) as server,
    ):
        upstream.git = f"git://127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield upstream
        finally:
            server.shutdown()
