"""Real remotes on loopback: SeaweedFS for S3, and nginx for WebDAV."""

import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from tests.workbench import wait_until

CONDA = Path(sys.prefix, "conda/bin")  # filled by scripts/test-heavy
NGINX = """load_module /usr/lib/nginx/modules/ngx_http_dav_ext_module.so;
daemon off; master_process off; pid pid; error_log log;
events {{}}
http {{
    limit_req_zone $server_port zone=all:64k rate=30r/s;
    access_log access; client_max_body_size 8m;
    client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp;
    uwsgi_temp_path tmp; scgi_temp_path tmp;
    server {{
        listen 127.0.0.1:{port}; root {folder}/data; {more}
        auth_basic cache; auth_basic_user_file {folder}/users;
        dav_methods PUT DELETE MKCOL; dav_ext_methods PROPFIND; create_full_put_path on;
    }}
}}
"""
PASSWORD = "planted-password"


class Server(NamedTuple):
    url: str
    env: dict
    process: subprocess.Popen | None = None


def free_ports(count):
    with ExitStack() as stack:
        made = (stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count))
        return [each.getsockname()[1] for each in made]


@contextmanager
def running(argv, folder, port):
    def listens():
        assert process.poll() is None, (folder / "log").read_text()
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    with (folder / "log").open("a") as log:
        env = {"PATH": os.defpath, "HOME": str(folder)}
        process = subprocess.Popen(argv, cwd=folder, env=env, stdout=log, stderr=log)
    try:
        wait_until(listens, 120)
        yield process
    finally:
        process.kill()
        process.wait()


@contextmanager
def shared_folder(folder):
    yield Server(folder.as_uri(), {})


@contextmanager
def nginx(folder, more=""):
    (port,) = free_ports(1)
    (folder / "data").mkdir(exist_ok=True)
    (folder / "users").write_text(f"ci:{{PLAIN}}{PASSWORD}\n")
    (folder / "nginx.conf").write_text(
        ("user root;" if os.geteuid() == 0 else "")
        + NGINX.format(port=port, folder=folder, more=more)
    )
    argv = ["/usr/sbin/nginx", "-p", folder, "-c", folder / "nginx.conf", "-e", "log"]
    with running(argv, folder, port) as process:
        yield Server(f"http://ci:{PASSWORD}@127.0.0.1:{port}", {}, process)


@contextmanager
def seaweedfs(folder):
    services = [f"{s}.port{g}" for s in ("master", "volume", "filer", "s3") for g in ("", ".grpc")]
    ports = dict(zip(services, free_ports(len(services)), strict=True))
    keys = {"accessKey": "dummy", "secretKey": PASSWORD}
    user = {"name": "ci", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [user]}))
    argv = [CONDA / "weed", "server", "-s3", f"-dir={folder}", "-s3.config=s3.json"]
    argv += ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-s3.port.iceberg=0"]
    argv += ["-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock", "-volume.max=40"]
    argv += ["-master.volumeSizeLimitMB=500", *(f"-{name}={port}" for name, port in ports.items())]
    with running(argv, folder, ports["s3.port"]) as process:
        master = f"-master=127.0.0.1:{ports['master.port']}.{ports['master.port.grpc']}"
        filer = f"-filer=127.0.0.1:{ports['filer.port']}.{ports['filer.port.grpc']}"
        subprocess.run(
            [CONDA / "weed", "shell", master, filer],
            input=b"s3.bucket.create -name cache\n",
            env={"HOME": str(folder)},
            check=True,
            capture_output=True,
            timeout=120,
        )
        env = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}",
            "AWS_ACCESS_KEY_ID": keys["accessKey"],
            "AWS_SECRET_ACCESS_KEY": keys["secretKey"],
        }
        yield Server("s3://cache", env, process)
