"""Whether the servers that the person named with `--service` are up."""

import socket
from collections.abc import Iterable

CONNECT_SECONDS = 2


def silent(services: Iterable[str]) -> list[str]:
    """The ports and sockets at which nothing listens. This blocks."""
    return [service for service in services if not _answers(service)]


def _answers(service: str) -> bool:
    try:
        if service.isdigit():
            socket.create_connection(("localhost", int(service)), CONNECT_SECONDS).close()
        else:
            with socket.socket(socket.AF_UNIX) as client:
                client.settimeout(CONNECT_SECONDS)
                client.connect(service)
    except OSError:
        return False
    return True
