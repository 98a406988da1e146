"""A real S3 server on loopback: MinIO, from conda-forge's `minio-server`."""

import os
import socket
import subprocess
import time
import urllib.request

ACCESS_KEY, SECRET_KEY = "tensorkiln", "a/secret+of+the/tests"


class S3Server:
    """It keeps its port and its objects when it is stopped and started again."""

    def __init__(self, folder):
        self.folder = folder
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.endpoint = f"http://127.0.0.1:{self.port}"
        self.environment = {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
        }

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *problem):
        self.stop()

    def start(self):
        settings = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.folder),
            "MINIO_ROOT_USER": ACCESS_KEY,
            "MINIO_ROOT_PASSWORD": SECRET_KEY,
            "MINIO_UPDATE": "off",
            "MINIO_CALLHOME_ENABLE": "off",
            "MINIO_BROWSER": "off",
            "MINIO_CI_CD": "on",  # no large buffers in advance
        }
        command = ["minio", "server", "--quiet", "--address", f"127.0.0.1:{self.port}", str(self.folder / "data")]
        with open(self.folder / "log", "ab") as log:
            self._process = subprocess.Popen(command, env=settings, stdout=log, stderr=log)
        deadline = time.monotonic() + 120
        while not self._is_ready():
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.stop()
                raise RuntimeError(f"MinIO did not start: {(self.folder / 'log').read_text()}")
            time.sleep(0.05)

    def stop(self):
        self._process.kill()
        self._process.wait()

    @property
    def fs(self):
        """An fsspec file system, with which a test puts and inspects objects."""
        import s3fs

        return s3fs.S3FileSystem(
            key=ACCESS_KEY, secret=SECRET_KEY, endpoint_url=self.endpoint, use_listings_cache=False
        )

    def bucket(self):
        """The URL of a new, empty bucket."""
        name = f"bucket-{os.urandom(6).hex()}"
        self.fs.mkdir(name)
        return f"s3://{name}"

    def _is_ready(self):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with direct.open(f"{self.endpoint}/minio/health/cluster", timeout=5):
                return True
        except OSError:
            return False
