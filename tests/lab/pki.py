"""Certificates. A CA is a dict of `crt` and `key`, each PEM in base64, as in a Talos config."""

import ssl
from base64 import b64decode, b64encode
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519

from .site import is_ip

PEM = serialization.Encoding.PEM


def issue(ca, subject, names=()):
    """A key pair signed by `ca`. With no `ca`, a new CA."""
    key = ec.generate_private_key(ec.SECP256R1())
    # Talos gives its Ed25519 keys a PEM label of its own.
    signer = serialization.load_pem_private_key(b64decode(ca["key"]).replace(b"ED25519 ", b""), None) if ca else key
    name, now = x509.Name.from_rfc4514_string(subject), datetime.now(UTC)
    issuer = ca and x509.load_pem_x509_certificate(b64decode(ca["crt"]))
    builder = (
        x509.CertificateBuilder()
        .subject_name(name)
        .issuer_name(issuer.subject if ca else name)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(minutes=5))
        .not_valid_after(now + timedelta(days=365))
        .add_extension(x509.BasicConstraints(ca=not ca, path_length=None), critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )
    if not ca:
        usage = x509.KeyUsage(True, False, False, False, False, True, True, False, False)
        builder = builder.add_extension(usage, critical=True)
    elif issuer_ids := [e.value for e in issuer.extensions if isinstance(e.value, x509.SubjectKeyIdentifier)]:
        authority = x509.AuthorityKeyIdentifier.from_issuer_subject_key_identifier(issuer_ids[0])
        builder = builder.add_extension(authority, critical=False)
    if names:
        alternatives = [x509.IPAddress(ip_address(n)) if is_ip(n) else x509.DNSName(n) for n in dict.fromkeys(names)]
        builder = builder.add_extension(x509.SubjectAlternativeName(alternatives), critical=False)
    certificate = builder.sign(signer, None if isinstance(signer, ed25519.Ed25519PrivateKey) else hashes.SHA256())
    private = key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return {"crt": b64encode(certificate.public_bytes(PEM)).decode(), "key": b64encode(private).decode()}


def save(pair, stem):
    """Write `stem`.crt and `stem`.key, and return their paths."""
    for part, data in pair.items():
        stem.with_name(f"{stem.name}.{part}").write_bytes(b64decode(data))
    return f"{stem}.crt", f"{stem}.key"


def context(protocol, files, trusted=None):
    tls = ssl.SSLContext(protocol)
    tls.load_cert_chain(*files)
    if trusted:
        tls.load_verify_locations(cadata=b64decode(trusted["crt"]).decode())
        tls.verify_mode = ssl.CERT_REQUIRED
    return tls


def kubeconfig(name, server, ca, subject, trusted=None):
    user = issue(ca, subject)
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [
            {"name": name, "cluster": {"server": server, "certificate-authority-data": (trusted or ca)["crt"]}}
        ],
        "users": [{"name": name, "user": {"client-certificate-data": user["crt"], "client-key-data": user["key"]}}],
        "contexts": [{"name": f"admin@{name}", "context": {"cluster": name, "user": name}}],
        "current-context": f"admin@{name}",
    }
