"""A real Temporal server and SeaweedFS on loopback, with workers that have separate stores."""

import itertools
import signal
import subprocess
from contextlib import contextmanager

from tests.remote import servers
from tests.workbench import CACHESVC, HELLO, Workbench, wait_until

_NUMBERS = itertools.count()
_NGINX = """daemon off; master_process off; pid pid; error_log log;
events {{}}
http {{
    access_log off; client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp;
    uwsgi_temp_path tmp; scgi_temp_path tmp;
    server {{
        listen 127.0.0.1:{port} ssl http2; ssl_certificate cert; ssl_certificate_key key;
        if ($http_authorization != "Bearer {key}") {{ return 401; }}
        location / {{ grpc_pass grpc://{address}; grpc_read_timeout 2m; }}
    }}
}}
"""


class Farm:
    def __init__(self, path, env):
        self.path, self.env = path, env

    def machine(self, config="", **variables):
        (place := self.path / f"machine{next(_NUMBERS)}").mkdir()
        bench = Workbench(place)
        bench.config.write_text(config)
        bench.env |= self.env | variables
        return bench

    def caller(self, files=HELLO, config="", **variables):
        """A user of their own, unless CACHESVC_PRODUCER names one."""
        variables = {"CACHESVC_PRODUCER": f"user{next(_NUMBERS)}"} | variables
        return self.machine(config, **variables).project(files)

    @contextmanager
    def worker(self, name, *flags, config="", **variables):
        bench = self.machine(f"{config}[server]\ngrace = 0.1\n", **variables)
        log = bench.path / "log"
        with log.open("w") as file:
            argv = [CACHESVC, "worker", "--name", name, *flags]
            process = subprocess.Popen(argv, env=bench.env, stdout=file, stderr=file)
        try:
            wait_until(lambda: "offers" in log.read_text() or process.poll() is not None)
            assert process.poll() is None, log.read_text()
            process.bench = bench
            yield process
        finally:
            process.send_signal(signal.SIGCONT)
            process.terminate()
            process.wait(60)
        assert "Traceback" not in log.read_text(), log.read_text()

    @contextmanager
    def behind_tls(self, folder, key):
        """The variables that lead to Temporal through a proxy which asks for that API key."""
        (port,) = servers.free_ports(1)
        address = self.env["CACHESVC_TEMPORAL"]
        (folder / "conf").write_text(_NGINX.format(port=port, key=key, address=address))
        certify = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -subj /CN=test"
        certify += " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
        subprocess.run(certify.split(), cwd=folder, check=True, capture_output=True)
        argv = ["/usr/sbin/nginx", "-p", folder, "-e", "log", "-c", folder / "conf"]
        with servers.running(argv, folder, port):
            yield {
                "CACHESVC_TEMPORAL": f"127.0.0.1:{port}",
                "TEMPORAL_TLS_SERVER_CA_CERT_PATH": str(folder / "cert"),
                "TEMPORAL_API_KEY": key,
            }

    def temporal(self, *words):
        argv = [servers.CONDA / "temporal", *words, "--address", self.env["CACHESVC_TEMPORAL"]]
        return subprocess.check_output(argv, env={"HOME": str(self.path)}, text=True)


@contextmanager
def farm(path):
    for name in ("s3", "temporal"):
        (path / name).mkdir()
    port, http, metrics = servers.free_ports(3)
    argv = [servers.CONDA / "temporal", "server", "start-dev", "--headless", "--ip", "127.0.0.1"]
    argv += [f"--port={port}", f"--http-port={http}", f"--metrics-port={metrics}"]
    with servers.running(argv, path / "temporal", port), servers.seaweedfs(path / "s3") as s3:
        env = s3.env | {"CACHESVC_REMOTE": s3.url, "CACHESVC_TEMPORAL": f"127.0.0.1:{port}"}
        yield Farm(path, env)
