"""An order of frames that real processes meet only by chance. A socket pair stands in for the daemon."""

import socket

from bridge.agents.mcp.link import Link
from protocol.framing import encode_line
from store.pairs import pair_at


def test_a_call_that_crosses_an_eviction_is_kept_for_the_next_connection(tmp_path):
    outcomes = []
    link = Link(pair_at(str(tmp_path), "main", str(tmp_path)), outcomes.append)
    link.socket, daemon = socket.socketpair()
    link.request({"op": "tool"}, lambda *outcome: outcomes.append(outcome))
    with daemon:
        daemon.sendall(encode_line({"push": "evicted"}) + encode_line({"id": 1, "error": "No", "code": "not_attached"}))
        link.read()
    assert outcomes == [] and link.wanted
