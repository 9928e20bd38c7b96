"""An OpenAI-style server with known delays: `streaming_server.py PORT [CONFIG [WORD ...]]`. It traces what it gets."""

import json
import os
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

FIRST_S, NEXT_S = 0.06, 0.02
FAULT = os.environ.get("FAULT")


def trace(**seen):
    with open(Path(os.environ["SCRATCH"], "trace.jsonl"), "a") as file:
        file.write(json.dumps(seen) + "\n")


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self, status, document):
        body = json.dumps(document).encode()
        self.send_response(status)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    def chunk(self, text):
        self.wfile.write(f"{len(text):x}\r\n{text}\r\n".encode())

    def event(self, **document):
        self.chunk(f"data: {json.dumps(document)}\r\n\r\n")

    def do_GET(self):
        self.answer(503 if FAULT == "unready" else 200, {"data": [{"id": "served"}]})

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        trace(request=request)
        if FAULT == "refuse":
            return self.answer(500, {"message": "out of blocks"})
        if FAULT == "die":
            os._exit(9)
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        self.chunk(": a comment\n\n")
        # Two tokens an event, so that TPOT is not ITL.
        for index in range(request["max_tokens"] // 2):
            time.sleep(NEXT_S if index else FIRST_S)
            self.event(choices=[{"text": "ab", "finish_reason": None}])
        if FAULT == "error":
            self.event(error={"message": "preempted"})
        if FAULT != "cut":
            self.event(choices=[], usage={"completion_tokens": request["max_tokens"]})
            self.chunk("data: [DONE]\n\n")
        self.chunk("")


if __name__ == "__main__":
    port, *rest = sys.argv[1:]
    config = Path(rest[0]).read_text() if rest else None
    trace(port=int(port), config=config, words=rest[1:], ports=os.environ.get("CI_RUN_PORTS"), a=os.environ.get("A"))
    if FAULT == "crash":
        sys.exit("no such model")
    ThreadingHTTPServer(("127.0.0.1", int(port)), Handler).serve_forever()
