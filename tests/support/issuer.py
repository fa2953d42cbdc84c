"""An OpenID Connect issuer on loopback, whose refresh tokens can each be spent once."""

import base64
import json
import secrets
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, unquote_plus

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from tools.cluster.control_plane import MASTERS
from tools.cluster.loopback_server import LOOPBACK, LoopbackServer
from tools.cluster.pki import Authority

CLIENT = "kubernetes"


class Issuer:
    def __init__(self):
        self.authority = Authority("issuer-ca")
        self._key = rsa.generate_private_key(65537, 2048)
        self._lock = threading.Lock()
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.authority.issue("issuer", hosts=[LOOPBACK]).load_into(self._tls)
        self._server = LoopbackServer(self._serve)
        self.url = f"https://{LOOPBACK}:{self._server.port}"
        self.reset()

    def close(self):
        self._server.close()

    def reset(self):
        self.refresh_token, self.refreshes, self.clients = secrets.token_hex(), 0, []
        self.secret, self.takes_basic, self.rotates, self.gives_id_token = "", True, True, True

    def api_server_flags(self, folder):
        (folder / "issuer.crt").write_text(self.authority.cert_pem)
        flags = {
            "issuer-url": self.url,
            "client-id": CLIENT,
            "ca-file": folder / "issuer.crt",
            "groups-claim": "groups",
        }
        return [f"--oidc-{name}={value}" for name, value in flags.items()]

    def id_token(self, seconds=3600, audience=CLIENT):
        claims = {"iss": self.url, "aud": audience, "sub": "ann", "groups": MASTERS, "exp": int(time.time()) + seconds}
        parts = {"alg": "RS256"}, {**claims, "jti": secrets.token_hex()}
        signed = ".".join(_base64url(json.dumps(part).encode()) for part in parts)
        return f"{signed}.{_base64url(self._key.sign(signed.encode(), padding.PKCS1v15(), hashes.SHA256()))}"

    def _document(self, path):
        if path == "/keys":
            modulus = self._key.public_key().public_numbers().n.to_bytes(256)
            return {"keys": [{"kty": "RSA", "alg": "RS256", "use": "sig", "e": "AQAB", "n": _base64url(modulus)}]}
        return {"issuer": self.url, "jwks_uri": f"{self.url}/keys", "token_endpoint": f"{self.url}/token"}

    def _refresh(self, form, authorization):
        client = form.get("client_id"), form.get("client_secret", "")
        if authorization and self.takes_basic:
            client = tuple(map(unquote_plus, base64.b64decode(authorization.split()[1]).decode().split(":")))
        if client != (CLIENT, self.secret):
            return 401, {"error": "invalid_client"}
        with self._lock:
            if (form["grant_type"], form["refresh_token"]) != ("refresh_token", self.refresh_token):
                return 400, {"error": "invalid_grant", "error_description": f"{form['refresh_token']} is spent"}
            self.refreshes += 1
            answer = {"access_token": "unused", "token_type": "Bearer"}
            if self.rotates:
                self.refresh_token = answer["refresh_token"] = secrets.token_hex()
            return 200, answer | ({"id_token": self.id_token()} if self.gives_id_token else {})

    def _serve(self, connection):
        issuer = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                self.answer(200, issuer._document(self.path))

            def do_POST(self):
                form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
                self.answer(*issuer._refresh(form, self.headers["Authorization"]))

            def answer(self, status, document):
                issuer.clients.append(self.headers["User-Agent"])
                body = json.dumps(document).encode()
                self.send_response_only(status)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

        with self._tls.wrap_socket(connection, server_side=True) as client:
            Handler(client, (LOOPBACK, 0), None)


def _base64url(raw):
    return base64.urlsafe_b64encode(raw).decode().rstrip("=")
