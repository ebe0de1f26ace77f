"""The MCP server that an agent starts: it only joins its standard streams to a socket. Run as a bare script."""

import os
import socket
import sys
import threading

CHUNK_BYTES = 1 << 16


def send_input(link: socket.socket) -> None:
    while data := os.read(0, CHUNK_BYTES):
        link.sendall(data)
    link.shutdown(socket.SHUT_WR)


def main() -> None:
    with socket.socket(socket.AF_UNIX) as link:
        link.connect(sys.argv[1])
        threading.Thread(target=send_input, args=[link], daemon=True).start()
        while data := link.recv(CHUNK_BYTES):
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
