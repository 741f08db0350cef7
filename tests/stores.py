"""Real servers for devices to pull from, on loopback: nginx with its DAV module, and MinIO."""

import contextlib
import os
import shutil
import socket
import subprocess
import urllib.request

import pytest

from tests.site import CHECKOUT, wait_until

MINIO_USER, MINIO_PASSWORD = "operator", "not-in-any-order"
_NGINX = """
daemon off; user root; pid {directory}/pid; error_log {directory}/error.log; events {{}}
http {{
  log_format wire '$request_method $uri $status';
  access_log {directory}/access.log wire;
  client_body_temp_path {directory}/body; proxy_temp_path {directory}/body; fastcgi_temp_path {directory}/body;
  uwsgi_temp_path {directory}/body; scgi_temp_path {directory}/body;
  server {{
    listen 127.0.0.1:{port} ssl;
    ssl_certificate {directory}/certificate.pem; ssl_certificate_key {directory}/key.pem;
    auth_basic fleet; auth_basic_user_file {directory}/users;
    root {root};
    location /reports/ {{ dav_methods PUT; client_max_body_size 2m; }}
  }}
}}
"""


def program(name):
    """Skips the test if it is not installed, except in CI."""
    found = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin:{CHECKOUT / '.cache/minio/bin'}")
    if found is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{name} is not installed")
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def make_key(path):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)
    return path


def make_certificate(directory):
    """For 127.0.0.1, signed by itself."""
    files = ["-keyout", directory / "key.pem", "-out", directory / "certificate.pem"]
    names = ["-subj", "/CN=store", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(
        ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *files, *names], capture_output=True, check=True
    )
    return directory / "certificate.pem"


@contextlib.contextmanager
def _running(command, answers, **how):
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, **how) as process:
        try:
            wait_until(lambda: process.poll() is not None or answers())
            assert process.poll() is None, command
            yield
        finally:
            process.terminate()


def _listens(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def nginx(directory, root):
    """Gives its port. The login is robot:s3cret, and `directory` gets certificate.pem and access.log."""
    directory.mkdir()
    port = free_port()
    make_certificate(directory)
    (directory / "users").write_text("robot:{PLAIN}s3cret\n")
    (directory / "nginx.conf").write_text(_NGINX.format(directory=directory, port=port, root=root))
    with _running([program("nginx"), "-e", "stderr", "-c", directory / "nginx.conf"], lambda: _listens(port)):
        yield port


@contextlib.contextmanager
def minio(directory, bucket):
    """Gives its address."""
    address = f"127.0.0.1:{free_port()}"
    (directory / bucket).mkdir(parents=True)

    def is_ready():
        with contextlib.suppress(OSError):
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            return opener.open(f"http://{address}/minio/health/cluster", timeout=5).status == 200
        return False

    settings = {"MINIO_ROOT_USER": MINIO_USER, "MINIO_ROOT_PASSWORD": MINIO_PASSWORD, "HOME": str(directory)}
    settings.update(MINIO_UPDATE="off", MINIO_BROWSER="off")
    with _running([program("minio"), "server", "--quiet", "--address", address, directory], is_ready, env=settings):
        yield f"http://{address}"
