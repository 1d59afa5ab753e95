"""The real proxy, and the loopback servers and client that the tests put around it."""

import http.client
import json
import os
import subprocess
import threading
import time
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

# Only a failing test waits this long, so it can suit a heavily loaded machine.
DEADLINE_SECONDS = 60


def eventually(condition, what):
    """Waits until `condition()` is true, and returns its value."""
    deadline = time.monotonic() + DEADLINE_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return value


@dataclass
class Request:
    method: str
    path: str
    headers: Message
    body: bytes

    def json(self):
        return json.loads(self.body)


@dataclass
class Answer:
    status: int
    headers: Message | dict
    body: bytes

    def json(self):
        return json.loads(self.body)


def json_answer(status, value):
    return Answer(status, {"Content-Type": "application/json"}, json.dumps(value).encode())


def send(url, body=None, headers=None, method="POST"):
    """One request on a connection of its own, with no retry, redirect or proxy from the environment."""
    parts = urlsplit(url)
    connection = http.client.HTTPConnection(parts.netloc, timeout=DEADLINE_SECONDS)
    try:
        connection.request(method, parts.path + (f"?{parts.query}" if parts.query else ""), body, headers or {})
        response = connection.getresponse()
        return Answer(response.status, response.headers, response.read())
    finally:
        connection.close()


class Backend:
    """Runs whatever it is sent, and keeps each request in `requests`.

    Set `answer` to a function from a Request to an Answer, or to None for hanging up without one.
    """

    def __init__(self, tls=None):
        self.requests = []
        self.connections = 0
        self.answer = lambda request: json_answer(201, {"id": f"ch_{self.count}"})
        self._server = _Server(self, tls)
        self.address = f"127.0.0.1:{self._server.server_port}"
        self.url = f"{'https' if tls else 'http'}://{self.address}"
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    @property
    def count(self):
        return len(self.requests)

    def stop(self):
        self._server.shutdown()
        self._server.server_close()


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, backend, tls):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.backend = backend
        self.tls = tls

    def get_request(self):
        connection, address = super().get_request()
        self.backend.connections += 1
        return self.tls.wrap_socket(connection, server_side=True) if self.tls else connection, address


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def serve(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, self.path, self.headers, body)
        self.server.backend.requests.append(request)
        answer = self.server.backend.answer(request)
        if answer is None:
            self.close_connection = True
            return
        self.send_response_only(answer.status)
        for name, value in answer.headers.items():
            if name.lower() != "content-length":
                self.send_header(name, value)
        self.send_header("Content-Length", str(len(answer.body)))
        self.end_headers()
        self.wfile.write(answer.body)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = serve


class Proxy:
    """`onceward serve` on a free port, with its config, embedded store and logs in `folder`."""

    def __init__(self, binary, folder, toml):
        self.folder = folder
        self.config = folder / "onceward.toml"
        self.config.write_text(f'listen = "127.0.0.1:0"\n{toml}')
        self._binary = binary
        self._environment = {name: value for name, value in os.environ.items() if not name.startswith("ONCEWARD_")}
        with open(folder / "audit.log", "wb") as audit, open(folder / "diagnostics.log", "wb") as diagnostics:
            self._process = subprocess.Popen(
                self._command("serve"), cwd=folder, env=self._environment, stdout=audit, stderr=diagnostics
            )
        self.url = self.admin_url = None

    def wait_until_listening(self):
        listening = eventually(self._listening, "the proxy to listen")
        self.url = f"http://{listening['address']}"
        self.admin_url = listening.get("admin") and f"http://{listening['admin']}"

    def run(self, *arguments):
        """Runs another command on this proxy's config, and returns what it printed."""
        result = subprocess.run(
            self._command(*arguments),
            cwd=self.folder,
            env=self._environment,
            capture_output=True,
            text=True,
            timeout=DEADLINE_SECONDS,
            check=False,
        )
        assert result.returncode == 0, result.stderr
        return result.stdout

    def diagnostics(self):
        return (self.folder / "diagnostics.log").read_text()

    def stop(self):
        self._process.kill()
        self._process.wait()

    def _command(self, *arguments):
        return [self._binary, *arguments, "--config", self.config]

    def _listening(self):
        assert self._process.poll() is None, f"the proxy did not start:\n{self.diagnostics()}"
        whole_lines = self.diagnostics().split("\n")[:-1]
        return next((json.loads(line) for line in whole_lines if '"message":"listening"' in line), None)
