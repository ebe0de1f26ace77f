"""What both mock model servers share: loopback HTTP, the request log, and following a script."""

import contextlib
import itertools
import json
import socket
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from bridge.standins.script import (
    GATE_POLL_S,
    Burst,
    Fail,
    Limit,
    RateLimits,
    Say,
    ToolStep,
    Usage,
    Wait,
    WriteFile,
    echo,
)

SHUTDOWN_POLL_S = 0.02  # The default, half a second, would be added to every test.


@dataclass
class Request:
    """One model request. `text` is the new input, and `tool_results` maps call ids to their output."""

    body: dict
    headers: dict
    is_title: bool
    text: str
    tool_results: dict
    usage: Usage | None = None  # Set once a whole response has been written.

    def mentions(self, text):
        """Whether the text is anywhere in the request: instructions, history or tools."""
        return json.dumps(text)[1:-1] in json.dumps(self.body)


class Response:
    """An HTTP response whose status and headers stay open until the first event."""

    def __init__(self, handler):
        self._handler = handler
        self.headers = {}
        self.started = False
        self.usage = Usage()
        self.items = 0

    def event(self, kind, **fields):
        if not self.started:
            self._begin(200, "text/event-stream")
        self._handler.wfile.write(f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode())

    def data(self, body):
        """An event with no name."""
        if not self.started:
            self._begin(200, "text/event-stream")
        self._handler.wfile.write(f"data: {json.dumps(body)}\n\n".encode())

    def json(self, status, body):
        self._begin(status, "application/json")
        self._handler.wfile.write(json.dumps(body).encode())

    def _begin(self, status, content_type):
        self.started = True
        self._handler.send_response(status)
        for name, value in {"content-type": content_type, **self.headers}.items():
            self._handler.send_header(name, str(value))
        self._handler.end_headers()


class MockModel:
    """Plays steps as model responses. A tool step ends one; the request with its result gets the rest.

    A subclass gives the wire format: `parse`, `begin`, `say`, `call`, `finish`, `fail`, `report_limits`.
    """

    path: str

    def __init__(self, script, project):
        self.script = script
        self.requests = []  # Without title requests.
        self.title_requests = []
        self._project = project
        self._handlers = []
        self._after_call = {}
        self._numbers = itertools.count(1)
        self._closed = threading.Event()
        self._listen(0)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def _listen(self, port):
        self._server = ThreadingHTTPServer(("127.0.0.1", port), self._handler_class())
        threading.Thread(target=self._server.serve_forever, args=[SHUTDOWN_POLL_S], daemon=True).start()

    @contextlib.contextmanager
    def unreachable(self):
        self._server.shutdown()
        self._server.server_close()
        with socket.socket() as holder:  # So that no other test is given the port.
            holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            holder.bind(self._server.server_address)
            yield
        self._listen(self._server.server_port)

    def close(self):
        self._closed.set()
        self._server.shutdown()
        self._server.server_close()

    def respond(self, handler):
        """`handler(request)` returns steps, or None to leave the request to the script. Also a decorator."""
        self._handlers.append(handler)
        return handler

    def saw(self, text):
        """The requests whose new input or tool results hold the text."""
        return [r for r in self.requests if text in r.text or any(text in o for o in r.tool_results.values())]

    def usage(self):
        """The sum of the tokens that were reported, titles aside."""
        reported = [request.usage for request in self.requests if request.usage]
        return Usage(*(sum(getattr(usage, name) for usage in reported) for name in Usage.__struct_fields__))

    def new_id(self, prefix):
        return f"{prefix}_{next(self._numbers)}"

    def _steps(self, request):
        if request.is_title:
            self.title_requests.append(request)
            return [Say('{"title":"A title"}')]
        self.requests.append(request)
        if request.text:
            self.script.record_input(request.text)
        for handler in self._handlers:
            if (steps := handler(request)) is not None:
                return [Say(step) if isinstance(step, str) else step for step in steps]
        rest = next((self._after_call[id] for id in request.tool_results if id in self._after_call), None)
        if request.text and (steps := self.script.steps_for(request.text)) is not None:
            return steps
        return rest if rest is not None and self.continues(request) else self.default(request)

    def continues(self, request):
        return not request.text

    def default(self, request):
        return echo(request.text)

    def _play(self, request, response):
        steps, call_id = self._steps(request), None
        for position, step in enumerate(steps):
            rest = steps[position + 1 :]
            match step:
                case Usage():
                    response.usage = step
                case RateLimits():
                    self.report_limits(response, step)
                case WriteFile():
                    step.write(self._project)
                case Wait():
                    self._hang(request, response, step, rest)
                case Fail() | Limit():
                    self.fail(response, step)
                    return
                case Say() | Burst():
                    self._start(request, response)
                    for message in step.messages() if isinstance(step, Burst) else [step]:
                        self.say(response, message)
                case _:
                    self._start(request, response)
                    call_id = self.new_id("toolu")
                    self._after_call[call_id] = rest
                    self.call(response, call_id, step)
                    break
        self._start(request, response)
        request.usage = response.usage
        try:
            self.finish(response, called=call_id is not None)
        except ConnectionError:
            request.usage = None
            raise

    def _start(self, request, response):
        if not response.started:
            self.begin(request, response)

    def _hang(self, request, response, gate, rest):
        this_response = itertools.takewhile(lambda step: not isinstance(step, ToolStep), rest)
        if not any(isinstance(step, Fail | Limit | RateLimits | Usage) for step in this_response):
            self._start(request, response)
        gate.arrive()
        while not gate.is_open():
            if self._closed.wait(GATE_POLL_S):
                raise ConnectionAbortedError

    def _handler_class(self):
        model = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers.get("content-length", 0)))
                if self.path.partition("?")[0] != model.path:
                    return self.send_error(404)
                request = model.parse(json.loads(body), {k.lower(): v for k, v in self.headers.items()})
                with contextlib.suppress(ConnectionError):  # Agents hang up on an interrupt or a steer.
                    return model._play(request, Response(self))

            def do_GET(self):
                self.send_error(404)

            do_HEAD = do_GET

            def log_message(self, *args):
                pass

        return Handler
