"""A stand-in for AWS on loopback: it hands out temporary keys, and is a bucket that accepts writes and stays empty."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

EXPIRY = "2999-01-01T00:00:00Z"
ASSUMED_ROLE = f"""<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>
<AccessKeyId>WEBKEY</AccessKeyId><SecretAccessKey>made-up</SecretAccessKey><SessionToken>web</SessionToken>
<Expiration>{EXPIRY}</Expiration></Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>"""
INSTANCE_KEY = {"AccessKeyId": "INSTANCEKEY", "SecretAccessKey": "made-up", "Token": "instance", "Expiration": EXPIRY}


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.paths.append(self.path)
        signer = re.search(r"Credential=(\w+)/", self.headers.get("Authorization", ""))
        if signer:
            self.server.signers.add((signer[1], self.headers.get("x-amz-security-token")))
        status, body = self.status_and_body()
        self.send_response(status)
        self.send_header("ETag", '"1"')
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    do_GET = do_PUT = do_POST = do_DELETE = answer

    def status_and_body(self):
        if "Action=AssumeRoleWithWebIdentity" in self.path:
            return 200, ASSUMED_ROLE
        if self.path.endswith("/security-credentials/role"):
            return 200, json.dumps(INSTANCE_KEY)
        if self.path.startswith("/latest/"):
            return 200, "role"
        if "list-type=2" in self.path:
            return 200, "<ListBucketResult></ListBucketResult>"
        if self.command == "GET":
            return 404, "<Error><Code>NoSuchKey</Code></Error>"
        return 200, ""

    def log_message(self, *_):
        pass


class AwsStandIn(ThreadingHTTPServer):
    """`paths` has the path of each request, and `signers` the key id and token of those that were signed."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.paths = []
        self.signers = set()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
