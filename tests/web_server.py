"""Servers on loopback: one for a folder's files, which lists nothing; a scripted one; and one that never answers."""

import contextlib
import http.server
import re
import socket
import threading
import zlib
from urllib.parse import unquote, urlsplit


class WebServer(http.server.ThreadingHTTPServer):
    """`redirects` maps a path with its query to another. `status` answers every request, if it is set."""

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder, self.url = folder, f"http://127.0.0.1:{self.server_port}"
        self.redirects, self.status, self.login, self.cuts = {}, None, None, 0
        self.requests = []
        self.after_download = lambda path: None

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *problem):
        self.shutdown()
        self.server_close()

    def downloads(self):
        """The names of the files whose content has been sent."""
        return sorted(urlsplit(path).path for method, path, status in self.requests if (method, status) == ("GET", 200))


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        server, path = self.server, self.server.folder / unquote(urlsplit(self.path).path)[1:]
        if server.status or (server.login and self.headers["Authorization"] != server.login):
            self.answer(server.status or 401)
        elif self.path in server.redirects:
            self.answer(302, Location=server.redirects[self.path])
        elif not path.is_file():
            self.answer(403 if path.is_dir() else 404)
        else:
            content = path.read_bytes()
            self.answer(200, len(content), ETag=f'"{zlib.crc32(content)}"')
            if self.command == "GET":
                server.after_download(path)
                is_cut, server.cuts = server.cuts > 0, server.cuts - 1
                with contextlib.suppress(ConnectionError):
                    self.wfile.write(content[: len(content) // 2] if is_cut else content)

    do_HEAD = do_GET

    def answer(self, status, size=0, **headers):
        self.server.requests.append((self.command, self.path, status))
        self.send_response(status)
        for name, value in {"Content-Length": size, **headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *arguments):
        pass


@contextlib.contextmanager
def scripted_server(answer, serves_ranges=True):
    """Gives a URL. `answer(request)` gives the status, headers and body; the header `Cut` ends the body early."""

    class Handler(_Handler):
        def do_GET(self):
            self.rfile.read(int(self.headers["Content-Length"] or 0))
            status, headers, body = answer(self)
            span = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers["Range"] or "")
            if status == 200 and span and serves_ranges:
                start, end = int(span[1]), min(int(span[2] or len(body)) + 1, len(body))
                headers = {**headers, "Content-Range": f"bytes {start}-{end - 1}/{len(body)}"}
                status, body = 206, body[start:end]
            self.answer(status, len(body), **headers)
            if self.command != "HEAD":
                with contextlib.suppress(ConnectionError):
                    self.wfile.write(body[: headers.get("Cut")])

        do_HEAD = do_PUT = do_GET

    with WebServer(None) as server:
        server.RequestHandlerClass = Handler
        yield server.url


@contextlib.contextmanager
def silent_server():
    """The URL of a server that takes connections and says nothing."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield f"http://127.0.0.1:{server.getsockname()[1]}"
