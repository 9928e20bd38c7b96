"""An OpenAI-style streaming server with known delays, for the tests of the bench runner.

Usage: streaming_server.py PORT [CONFIG_FILE [ARGUMENT ...]]

It appends its start and each request to the scratch project's trace. The variable FAULT makes it misbehave:
    crash    exits before it listens          unready  answers every GET with 503
    refuse   answers a request with 500       die      exits when it gets a request
    error    ends a stream with an error      cut      ends a stream without its last events
"""

import json
import os
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

FIRST_EVENT_DELAY_S = 0.06
LATER_EVENT_DELAY_S = 0.02
FAULT = os.environ.get("FAULT")


def trace(**record):
    with open(Path(os.environ["SCRATCH"], "trace.jsonl"), "a") as file:
        file.write(json.dumps(record) + "\n")


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def send_json(self, status, document):
        body = json.dumps(document).encode()
        self.send_response(status)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    def send_chunk(self, text):
        self.wfile.write(f"{len(text):x}\r\n{text}\r\n".encode())

    def send_event(self, **document):
        self.send_chunk(f"data: {json.dumps(document)}\r\n\r\n")

    def do_GET(self):
        status = 503 if FAULT == "unready" else 200
        self.send_json(status, {"data": [{"id": "served"}]})

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        trace(request=request)
        if FAULT == "refuse":
            self.send_json(500, {"message": "out of blocks"})
        elif FAULT == "die":
            os._exit(9)
        else:
            self.stream(request["max_tokens"])

    def stream(self, tokens):
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        self.send_chunk(": a comment\n\n")
        # Each event has two tokens, so that the time per output token (TPOT) differs from that between events (ITL).
        for index in range(tokens // 2):
            time.sleep(FIRST_EVENT_DELAY_S if index == 0 else LATER_EVENT_DELAY_S)
            self.send_event(choices=[{"text": "ab", "finish_reason": None}])
        if FAULT == "error":
            self.send_event(error={"message": "preempted"})
        if FAULT != "cut":
            self.send_event(choices=[], usage={"completion_tokens": tokens})
            self.send_chunk("data: [DONE]\n\n")
        self.send_chunk("")


def main(port, config_file=None, *arguments):
    trace(
        port=int(port),
        config=Path(config_file).read_text() if config_file else None,
        arguments=arguments,
        port_block=os.environ.get("CI_RUN_PORTS"),
        variable_a=os.environ.get("A"),
    )
    if FAULT == "crash":
        sys.exit("no such model")
    ThreadingHTTPServer(("127.0.0.1", int(port)), Handler).serve_forever()


if __name__ == "__main__":
    main(*sys.argv[1:])
