"""Port 6443: k3s's own routes, and the API server behind it for clients with a certificate. And a client for it."""

import asyncio
import hashlib
import json
import re
import ssl
import uuid
from base64 import b64decode, b64encode
from functools import cache
from http.client import parse_headers
from io import BytesIO
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from .. import RUN, pki
from ..network import splice


def parse_token(token, user):
    """The hash of the CA, if it has one, the user and the password."""
    secure = re.fullmatch(r"K10([0-9a-f]*)::([^:]*):(.*)", token, re.DOTALL)
    if token.startswith("K10") and not secure:
        raise OSError("invalid token format")
    return secure.groups() if secure else ("", user, token)


def check_hash(digest, ca):
    if digest and digest != hashlib.sha256(ca).hexdigest():
        raise OSError("token CA hash does not match the Cluster CA certificate hash")


def call(server, path, token, user, headers=()):
    digest, user, password = parse_token(token, user)
    try:
        ca = urlopen(f"{server}/cacerts", timeout=3, context=ssl._create_unverified_context()).read()
    except OSError as error:
        raise OSError(f"failed to get CA certs: {server}: {error}") from None
    check_hash(digest, ca)
    login = {"Authorization": "Basic " + b64encode(f"{user}:{password}".encode()).decode(), **dict(headers)}
    try:
        trust = ssl.create_default_context(cadata=ca.decode())
        return json.load(urlopen(Request(server + path, headers=login), timeout=10, context=trust))
    except HTTPError as error:
        raise OSError(f"{server}{path}: {error.code} {error.read().decode()}") from None


async def serve(server):
    cluster = server.cluster

    @cache
    def passing_for(subject):
        name = ",".join(
            f"{ {'commonName': 'CN', 'organizationName': 'O'}[key] }={value}" for ((key, value),) in subject
        )
        files = pki.save(pki.issue(cluster["ca"], name), RUN / "pki" / uuid.uuid4().hex)
        return pki.context(ssl.PROTOCOL_TLS_CLIENT, files, cluster["serverCa"])

    def route(path, headers):
        login = b64decode(headers.get("Authorization", "").removeprefix("Basic ")).decode()
        role = next((user for user, password in server.passwords.items() if login == f"{user}:{password}"), None)
        if path in ("/ping", "/cacerts"):
            return 200, "pong" if path == "/ping" else b64decode(cluster["serverCa"]["crt"]).decode()
        if role and path == "/v1-k3s/config":
            return server.admit(headers["k3s-Node-Name"], headers["k3s-Node-Password"])
        if role == "server" and path in ("/db/info", "/v1-k3s/server-bootstrap"):
            return 200, json.dumps(server.info() if path == "/db/info" else server.stored)
        return 401, "not authorized"

    async def answer(reader, writer):
        try:
            if certificate := writer.get_extra_info("peercert"):
                behind = await asyncio.open_connection("127.0.0.1", 6444, ssl=passing_for(certificate["subject"]))
                return await splice((reader, writer), behind)
            request, _, rest = (await reader.readuntil(b"\r\n\r\n")).partition(b"\r\n")
            status, text = await asyncio.to_thread(route, request.split()[1].decode(), parse_headers(BytesIO(rest)))
            writer.write(f"HTTP/1.1 {status} -\r\nContent-Length: {len(text)}\r\n\r\n{text}".encode())
        except (OSError, EOFError):
            pass
        finally:
            writer.close()

    tls = pki.context(ssl.PROTOCOL_TLS_SERVER, server.serving, cluster["ca"])
    tls.verify_mode = ssl.CERT_OPTIONAL
    await (await asyncio.start_server(answer, None, 6443, ssl=tls, reuse_address=True)).serve_forever()
