"""Just enough of S3, on loopback, to misbehave as a real server cannot be made to."""

import os
import re
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit


class FakeS3(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.objects, self.uploads, self.requests = {}, set(), []
        # The most bytes of a body that are sent, from an offset on, before the connection drops.
        self.bytes_before_drop = lambda offset: None
        # Is called before each request is served, and may return a status and a body in its place.
        self.intercept = lambda request: None
        self.stalled, self.released = threading.Event(), threading.Event()

    def stall(self):
        self.stalled.set()
        self.released.wait()

    def environment(self, **variables):
        own = {"AWS_ENDPOINT": self.url, "AWS_METADATA_ENDPOINT": self.url}
        return {name: value for name, value in (os.environ | own | variables).items() if value}

    def handle_error(self, request, client_address):
        """Clients are killed on purpose."""


class Handler(BaseHTTPRequestHandler):
    def serve(self):
        url = urlsplit(self.path)
        self.key = unquote(url.path).removeprefix("/bucket").removeprefix("/")
        self.query = {name: it[0] for name, it in parse_qs(url.query, True).items()}
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(self)
        self.answer(*(self.server.intercept(self) or getattr(self, self.command.lower())()))

    do_HEAD = do_GET = do_PUT = do_POST = do_DELETE = serve

    def answer(self, status, body="", headers=(), most=None):
        body = body.encode() if isinstance(body, str) else body
        self.send_response(status)
        for name, value in {"Content-Length": len(body), "ETag": '"0"', **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body[:most])

    def get(self):
        objects = self.server.objects
        if "list-type" in self.query:
            fields = "<Size>0</Size><LastModified>2020-01-01T00:00:00Z</LastModified>"
            keys = [key for key in objects if key.startswith(self.query.get("prefix", ""))]
            listed = "".join(f"<Contents><Key>{key}</Key>{fields}</Contents>" for key in keys)
            return 200, f"<ListBucketResult>{listed}</ListBucketResult>"
        if self.key not in objects:
            return (404,)
        # If-Match is ignored, as by some proxies.
        data, tag = objects[self.key], {"ETag": f'"{zlib.crc32(objects[self.key])}"'}
        if "Range" not in self.headers:
            return 200, data, tag
        first, last = map(int, re.findall(r"\d+", self.headers["Range"]))
        headers = {**tag, "Content-Range": f"bytes {first}-{last}/{len(data)}"}
        return 206, data[first : last + 1], headers, self.server.bytes_before_drop(first)

    head = get

    def put(self):
        if "uploadId" not in self.query:
            self.server.objects[self.key] = self.body
        return (200,)

    def post(self):
        if "uploads" in self.query:
            self.server.uploads.add(self.key)
            return 200, f"<Result><UploadId>{self.key}</UploadId></Result>"
        keys = re.findall("<Key>(.*?)</Key>", self.body.decode())
        for key in keys:
            self.server.objects.pop(key, None)
        deleted = "".join(f"<Deleted><Key>{key}</Key></Deleted>" for key in keys)
        return 200, f"<DeleteResult>{deleted}</DeleteResult>"

    def delete(self):
        self.server.uploads.discard(self.query["uploadId"])
        return (204,)

    def log_message(self, *_):
        pass
