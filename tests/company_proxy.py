"""Runs an agent under edward behind a company's proxy, which itself answers for every host."""

import http.server
import json
import os
import ssl
import subprocess
import sys
import threading

AGENT = """
import json, os, urllib.error, urllib.request
own = os.environ["ANTHROPIC_API_KEY"]
for path, key in [("/v1/messages", own), ("/messages", own), ("/v1/messages", "a-gateway-key")]:
    url = os.environ["ANTHROPIC_BASE_URL"] + path
    try:
        headers = {"x-api-key": key, "user-agent": "claude-cli/2"}
        reply = urllib.request.urlopen(urllib.request.Request(url, b"{}", headers))
        print(reply.status, json.load(reply)["path"])
    except urllib.error.HTTPError as error:
        print(error.code)
"""


class Company(http.server.BaseHTTPRequestHandler):
    def do_CONNECT(self) -> None:
        is_known = self.headers["proxy-authorization"] == "Basic bWU6cEB3"
        self.send_response(200 if is_known else 407)
        self.end_headers()
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain("server.crt", "server.key")
        tunnel = tls.wrap_socket(self.connection, server_side=True)
        Company(tunnel, self.client_address, self.server)

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["content-length"]))
        reply = {"path": self.path, "model": "claude-opus-5", "usage": {"input_tokens": 7}}
        body = json.dumps(reply).encode()
        self.send_response(200)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


edward, authority = sys.argv[1:]
server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Company)
threading.Thread(target=server.serve_forever, daemon=True).start()
os.environ["HTTPS_PROXY"] = f"http://me:p%40w@127.0.0.1:{server.server_port}"
os.environ[authority] = os.path.abspath("ca.crt")
command = [edward, "run", "--max-cost", "1", "--", sys.executable, "-c", AGENT]
sys.exit(subprocess.run(command, check=False).returncode)
