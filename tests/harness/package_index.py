"""A package index on loopback, for Python, npm, Go and Cargo. Unless it is `public`, the first two need its token."""

import base64
import contextlib
import hashlib
import importlib.metadata
import io
import json
import tarfile
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

TOKEN = "planted-index-token"
LOGINS = (f"Bearer {TOKEN}", f"Basic {base64.b64encode(f'me:{TOKEN}'.encode()).decode()}")


def zipped(files):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


def tarred(files):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as archive:
        for name, text in files.items():
            (member := tarfile.TarInfo(name)).size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return data.getvalue()


class PackageIndex:
    def __init__(self, address="127.0.0.1", *, public=False):
        self.files = files = {}

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                body = files.get(self.path, b"")
                is_allowed = (
                    public or self.path.startswith(("/go/", "/cargo/")) or self.headers["Authorization"] in LOGINS
                )
                self.send_response(401 if not is_allowed else 200 if body else 404)
                self.send_header("Content-Type", "text/html" if self.path.endswith("/") else "application/json")
                self.send_header("Content-Length", str(len(body) * is_allowed))
                self.end_headers()
                with contextlib.suppress(ConnectionError):  # uv hangs up on a server that has no ranges.
                    self.wfile.write(body * (is_allowed and self.command == "GET"))

            do_HEAD = do_GET

            def log_message(self, *_):
                pass

        self.server = ThreadingHTTPServer((address, 0), Handler)
        self.host = f"{address}:{self.server.server_port}"
        Thread(target=self.server.serve_forever, args=[0.02], daemon=True).start()

    def close(self):
        self.server.shutdown()
        self.server.server_close()

    def add_wheel(self, name, files, version="1.0"):
        info, wheel = f"{name}-{version}.dist-info", f"{name}-{version}-py3-none-any.whl"
        described = {
            f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        }
        files = described | files
        files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
        self.files[f"/pypi/{name}/{wheel}"] = zipped(files)
        self.files[f"/pypi/{name}/"] = f'<a href="{wheel}">{wheel}</a>'.encode()

    def add_installed_wheel(self, name):
        """The real package, from the environment in which the tests run."""
        found = importlib.metadata.distribution(name)
        own = [
            path for path in found.files if path.parts[0] != ".." and path.suffix != ".pyc" and path.name != "RECORD"
        ]
        self.add_wheel(name, {str(path): path.read_binary() for path in own}, found.version)

    def add_npm(self, name, code):
        manifest, path = {"name": name, "version": "1.0.0"}, f"/npm/{name}/-/{name}-1.0.0.tgz"
        self.files[path] = tarred({"package/package.json": json.dumps(manifest), "package/index.js": code})
        dist = {"tarball": f"http://{self.host}{path}", "shasum": hashlib.sha1(self.files[path]).hexdigest()}
        versions = {"dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": manifest | {"dist": dist}}}
        self.files[f"/npm/{name}"] = json.dumps({"name": name} | versions).encode()

    def add_go(self, module, code):
        manifest, versions = f"module {module}\n", f"/go/{module}/@v"
        self.files |= {
            f"{versions}/list": b"v1.0.0\n",
            f"{versions}/v1.0.0.info": b'{"Version": "v1.0.0"}',
            f"{versions}/v1.0.0.mod": manifest.encode(),
            f"{versions}/v1.0.0.zip": zipped({f"{module}@v1.0.0/go.mod": manifest, f"{module}@v1.0.0/it.go": code}),
        }

    def add_crate(self, name, code):
        """The place in the index is that of a name of three letters."""
        manifest = f'[package]\nname = "{name}"\nversion = "1.0.0"\nedition = "2021"\n'
        crate = tarred({f"{name}-1.0.0/Cargo.toml": manifest, f"{name}-1.0.0/src/lib.rs": code})
        entry = {"name": name, "vers": "1.0.0", "deps": [], "features": {}, "cksum": hashlib.sha256(crate).hexdigest()}
        self.files |= {
            "/cargo/config.json": json.dumps({"dl": f"http://{self.host}/cargo/files"}).encode(),
            f"/cargo/3/{name[0]}/{name}": json.dumps(entry).encode(),
            f"/cargo/files/{name}/1.0.0/download": crate,
        }
