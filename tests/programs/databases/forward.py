"""Serves a Unix socket on a port of every address in this network namespace."""

import socket
import sys
import threading
from contextlib import suppress


def pump(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)


listener = socket.create_server(("", int(sys.argv[1])))
print("listening", flush=True)
while True:
    client, _ = listener.accept()
    server = socket.socket(socket.AF_UNIX)
    server.connect(sys.argv[2])
    threading.Thread(target=pump, args=(client, server)).start()
    threading.Thread(target=pump, args=(server, client)).start()
