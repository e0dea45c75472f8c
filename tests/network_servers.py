"""A name server, an HTTPS and an HTTP server, for a network namespace of the test's own.

The web servers listen on every address, and log the one at which they were reached. Each look-up of
good.test gives the next of its addresses, as a load balancer's would.
"""

import http.server
import ipaddress
import itertools
import socket
import socketserver
import ssl
import struct
import sys
import threading

A, CNAME, AAAA = 1, 5, 28
TRUNCATED = 0x0200
ADDRESSES = {
    ("good.test", A): itertools.cycle(f"192.0.2.{last}" for last in range(10, 100)),
    ("six.test", AAAA): itertools.repeat("2001:db8::1"),
    ("large.test", A): itertools.repeat("192.0.2.100"),
    ("db.corp.test", A): itertools.repeat("192.0.2.101"),
    ("proxy.test", A): itertools.repeat("192.0.2.102"),
    ("both.test", A): itertools.repeat("192.0.2.103"),
    ("both.test", AAAA): itertools.repeat("2001:db8::3"),
    ("bad.test", A): itertools.repeat("198.51.100.1"),
}
ALIASES = {"www.good.test": "good.test"}


def spelled(name: str) -> bytes:
    return b"".join(bytes([len(label)]) + label.encode() for label in name.split(".")) + b"\0"


def record(name: str, kind: int, data: bytes) -> bytes:
    return spelled(name) + struct.pack("!HHIH", kind, 1, 0, len(data)) + data


def answer(query: bytes, over_udp: bool) -> bytes:
    labels, at = [], 12
    while query[at]:
        labels.append(query[at + 1 : at + 1 + query[at]].decode().lower())
        at += 1 + query[at]
    name, kind = ".".join(labels), int.from_bytes(query[at + 1 : at + 3], "big")
    flags, records = 0x8180, []
    if name in ALIASES:
        records.append(record(name, CNAME, spelled(ALIASES[name])))
        name = ALIASES[name]
    if name == "large.test" and over_udp:
        flags |= TRUNCATED
    elif (name, kind) in ADDRESSES:
        records.append(record(name, kind, ipaddress.ip_address(next(ADDRESSES[name, kind])).packed))
    elif all(known != name for known, _ in ADDRESSES):
        flags |= 3
    header = query[:2] + struct.pack("!HHHHH", flags, 1, len(records), 0, 0)
    return header + query[12 : at + 5] + b"".join(records)


class DatagramNames(socketserver.BaseRequestHandler):
    def handle(self) -> None:
        self.request[1].sendto(answer(self.request[0], True), self.client_address)


class StreamNames(socketserver.StreamRequestHandler):
    def handle(self) -> None:
        while length := self.rfile.read(2):
            reply = answer(self.rfile.read(int.from_bytes(length, "big")), False)
            self.wfile.write(len(reply).to_bytes(2, "big") + reply)


class Page(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self) -> None:
        address = self.connection.getsockname()[0].removeprefix("::ffff:")
        with open(sys.argv[1] + "/reached", "a") as log:
            print(address, file=log)
        body = b"x" * (32 << 20) if self.path == "/large" else b"hello\n"
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


class Web(socketserver.ThreadingTCPServer):
    address_family = socket.AF_INET6
    daemon_threads = True


def main() -> None:
    secure = Web(("::", 443), Page)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(sys.argv[1] + "/cert.pem", sys.argv[1] + "/key.pem")
    secure.socket = context.wrap_socket(secure.socket, server_side=True)
    servers: list[socketserver.BaseServer] = [
        secure,
        Web(("::", 80), Page),
        socketserver.UDPServer(("192.0.2.1", 53), DatagramNames),
        socketserver.ThreadingTCPServer(("192.0.2.1", 53), StreamNames),
    ]
    for server in servers:
        threading.Thread(target=server.serve_forever, daemon=True).start()
    print("ready", flush=True)
    sys.stdin.read()


main()
