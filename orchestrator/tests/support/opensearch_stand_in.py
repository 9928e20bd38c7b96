"""A stand-in for the few OpenSearch routes that ci-run uses, with one index. A test can make it misbehave."""

import json
import threading
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def matches(query, document):
    """Evaluates a `term` or `bool` query."""
    if "term" in query:
        return all(document.get(field) == value for field, value in query["term"].items())
    clauses = query["bool"]
    optional_matches = sum(matches(clause, document) for clause in clauses.get("should", []))
    if optional_matches < clauses.get("minimum_should_match", 0):
        return False
    return all(matches(clause, document) for clause in clauses["filter"])


class OpenSearchStandIn(ThreadingHTTPServer):
    def __init__(self, tls_context=None):
        super().__init__(("127.0.0.1", 0), Handler)
        scheme = "http"
        if tls_context:
            scheme = "https"
            self.socket = tls_context.wrap_socket(self.socket, server_side=True)
        self.url = f"{scheme}://127.0.0.1:{self.server_port}"
        # The index's mappings, or None until the index is created.
        self.mappings = None
        self.documents = {}
        # The last segment of the path of each request so far.
        self.requests = []
        # The Authorization header that every request must have.
        self.authorization = None
        # For a benchmark case, the error statuses with which its next uploads are refused.
        self.refusals = {}
        # Takes a search for baselines and its correct response, and returns the status and body to send.
        self.alter_response = lambda search, response: (200, response)
        threading.Thread(target=self.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()

    def stop(self):
        self.shutdown()
        self.server_close()

    def respond(self, method, route, body):
        """Returns the status and the body of the response."""
        if method == "PUT":
            self.mappings = json.loads(body)["mappings"]
            return 200, {"acknowledged": True}
        if self.mappings is None:
            return 404, {"error": {"type": "index_not_found_exception"}}
        if route == "_mapping":
            return 200, {"index": {"mappings": self.mappings}}
        if route == "_bulk":
            return 200, {"items": self.bulk_update(body)}
        search = json.loads(body)
        if "aggs" not in search:
            return 200, hits(self.documents.values())
        return self.alter_response(search, self.newest_of_each_case(search))

    def bulk_update(self, body):
        """The body alternates between a line that names a document and a line with its fields."""
        lines = [json.loads(line) for line in body.splitlines()]
        items = []
        for action, fields in zip(lines[::2], lines[1::2], strict=True):
            items.append({"update": self.update(action["update"]["_id"], **fields)})
        return items

    def update(self, document_id, doc, upsert):
        """Merges `doc` into the document if it exists, and otherwise stores `upsert`."""
        refusals = self.refusals.get(upsert["case"])
        if refusals:
            return {"status": refusals.pop(0), "error": {"type": "some_exception", "reason": "not this one"}}
        if document_id in self.documents:
            self.documents[document_id] = self.documents[document_id] | doc
            return {"status": 200}
        self.documents[document_id] = upsert
        return {"status": 201}

    def newest_of_each_case(self, search):
        """Answers one page of the composite aggregation with which ci-run reads its baselines."""
        matching = [document for document in self.documents.values() if matches(search["query"], document)]
        matching.sort(key=lambda document: datetime.fromisoformat(document["since"]))
        newest = {document["case"]: document for document in matching}

        paging = search["aggs"]["cases"]["composite"]
        last_case_read = paging["after"]["case"] if "after" in paging else ""
        remaining_cases = sorted(case for case in newest if case > last_case_read)
        cases = remaining_cases[: paging["size"]]

        page = {"buckets": [{"newest": hits([newest[case]])} for case in cases]}
        if cases:
            page["after_key"] = {"case": cases[-1]}
        return {"timed_out": False, "_shards": {"total": 2, "successful": 2}, "aggregations": {"cases": page}}


def hits(documents):
    return {"hits": {"hits": [{"_source": document} for document in documents]}}


class Handler(BaseHTTPRequestHandler):
    def serve(self):
        request_body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = self.path.partition("?")[0]
        route = path.rpartition("/")[2]
        self.server.requests.append(route)
        if self.headers["Authorization"] != self.server.authorization:
            self.send(401, "Unauthorized")
            return
        status, response = self.server.respond(self.command, route, request_body)
        self.send(status, response)

    def send(self, status, response):
        """Sends a string as it is, and any other value as JSON."""
        text = response if isinstance(response, str) else json.dumps(response)
        body = text.encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = serve
    do_PUT = serve
    do_POST = serve

    def log_message(self, *_):
        pass
