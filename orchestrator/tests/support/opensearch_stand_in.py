"""A stand-in for the few OpenSearch routes that ci-run uses. It can be told to go wrong."""

import json
import threading
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def matches(query, document):
    if "term" in query:
        return all(document.get(field) == value for field, value in query["term"].items())
    clauses = query["bool"]
    chosen = sum(matches(one, document) for one in clauses.get("should", []))
    return chosen >= clauses.get("minimum_should_match", 0) and all(matches(one, document) for one in clauses["filter"])


class StandIn(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.mappings, self.documents, self.requests = None, {}, []
        self.authorization = None
        # By case: the statuses that its next records get.
        self.refusals = {}
        # Takes a search and its answer, and gives the status and body to send.
        self.spoil = lambda search, answer: (200, answer)
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def stop(self):
        self.shutdown()
        self.server_close()

    def answer(self, method, route, body):
        if method == "PUT":
            self.mappings = json.loads(body)["mappings"]
            return 200, {"acknowledged": True}
        if self.mappings is None:
            return 404, {"error": {"type": "index_not_found_exception"}}
        if route == "_mapping":
            return 200, {"index": {"mappings": self.mappings}}
        if route == "_bulk":
            lines = [json.loads(line) for line in body.splitlines()]
            pairs = zip(lines[::2], lines[1::2], strict=True)
            return 200, {"items": [{"update": self.update(head["update"]["_id"], **rest)} for head, rest in pairs]}
        search = json.loads(body)
        if "aggs" not in search:
            return 200, {"hits": {"hits": [{"_source": one} for one in self.documents.values()]}}
        return self.spoil(search, self.newest(search))

    def update(self, key, doc, upsert):
        if statuses := self.refusals.get(upsert["case"]):
            return {"status": statuses.pop(0), "error": {"type": "some_exception", "reason": "not this one"}}
        known = self.documents.get(key)
        self.documents[key] = {**known, **doc} if known else upsert
        return {"status": 200 if known else 201}

    def newest(self, search):
        paging = search["aggs"]["cases"]["composite"]
        found = [one for one in self.documents.values() if matches(search["query"], one)]
        newest = {one["case"]: one for one in sorted(found, key=lambda one: datetime.fromisoformat(one["since"]))}
        cases = sorted(case for case in newest if case > paging.get("after", {"case": ""})["case"])[: paging["size"]]
        page = {"buckets": [{"newest": {"hits": {"hits": [{"_source": newest[case]}]}}} for case in cases]}
        if cases:
            page["after_key"] = {"case": cases[-1]}
        return {"timed_out": False, "_shards": {"total": 2, "successful": 2}, "aggregations": {"cases": page}}


class Handler(BaseHTTPRequestHandler):
    def serve(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        route = self.path.partition("?")[0].rpartition("/")[2]
        self.server.requests.append(route)
        if self.headers["Authorization"] == self.server.authorization:
            status, answer = self.server.answer(self.command, route, body)
        else:
            status, answer = 401, "Unauthorized"
        text = (answer if isinstance(answer, str) else json.dumps(answer)).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text)

    do_GET = do_PUT = do_POST = serve

    def log_message(self, *_):
        pass
