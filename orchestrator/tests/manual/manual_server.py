"""A stand-in for an inference server, for the pages on serving benchmarks and profiling: `manual_server.py PORT`."""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.reply(json.dumps({"data": [{"id": "demo"}]}))

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path == "/start_profile":
            folder = Path(json.loads(body)["output_dir"])
            for stage in "EXTEND", "DECODE":
                (folder / f"demo-TP-0-{stage}.trace.json").write_text("{}")
            self.reply("")
        elif self.path == "/stop_profile":
            self.reply("")
        else:
            event = json.dumps({"choices": [{"text": "a", "finish_reason": None}]})
            self.reply(f"data: {event}\n\n" * 3 + "data: [DONE]\n\n")

    def reply(self, text):
        self.send_response(200)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *arguments):
        pass


def listen(port):
    return ThreadingHTTPServer(("127.0.0.1", port), Handler)


if __name__ == "__main__":
    listen(int(sys.argv[1])).serve_forever()
