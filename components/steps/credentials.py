"""Certificates, and the files that hold them. Admin logins are minted from the CA, so no node has to answer."""

from base64 import b64decode, b64encode
from datetime import UTC, datetime, timedelta

import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa

_PEM = serialization.Encoding.PEM


def admin_login(ca: dict[str, str], lifetime: timedelta) -> dict[str, str]:
    """`ca` has `crt`, `key` and, if another CA signs the servers' certificates, `servers`.

    The result has `ca`, `crt` and `key`. All are PEM, in base64.
    """
    signer = serialization.load_pem_private_key(b64decode(ca["key"]), None)
    assert isinstance(signer, ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey)
    key = ec.generate_private_key(ec.SECP256R1())
    certificate = (
        _certificate("CN=admin,O=system:masters", key, lifetime)
        .issuer_name(x509.load_pem_x509_certificate(b64decode(ca["crt"])).subject)
        .add_extension(x509.ExtendedKeyUsage([x509.oid.ExtendedKeyUsageOID.CLIENT_AUTH]), critical=False)
        .sign(signer, hashes.SHA256())
    )
    return {
        "ca": ca.get("servers", ca["crt"]),
        "crt": b64encode(certificate.public_bytes(_PEM)).decode(),
        "key": _pem(key),
    }


def new_ca(name: str) -> dict[str, str]:
    """Its `crt` and `key`, good for ten years like k3s's own."""
    key = ec.generate_private_key(ec.SECP256R1())
    certificate = (
        _certificate(f"CN={name}", key, timedelta(days=3650))
        .issuer_name(x509.Name.from_rfc4514_string(f"CN={name}"))
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
        .add_extension(x509.KeyUsage(True, False, True, False, False, True, False, False, False), critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .sign(key, hashes.SHA256())
    )
    return {"crt": b64encode(certificate.public_bytes(_PEM)).decode(), "key": _pem(key)}


def new_signing_key() -> str:
    return _pem(rsa.generate_private_key(65537, 2048))


def _certificate(subject: str, key: ec.EllipticCurvePrivateKey, lifetime: timedelta) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    return (
        x509.CertificateBuilder()
        .subject_name(x509.Name.from_rfc4514_string(subject))
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(hours=1))  # The nodes' clocks may be behind ours.
        .not_valid_after(now + lifetime)
    )


def _pem(key: ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey) -> str:
    form = serialization.PrivateFormat.TraditionalOpenSSL
    return b64encode(key.private_bytes(_PEM, form, serialization.NoEncryption())).decode()


def kubeconfig(name: str, endpoint: str, login: dict[str, str]) -> str:
    admin = f"admin@{name}"
    user = {"client-certificate-data": login["crt"], "client-key-data": login["key"]}
    return yaml.safe_dump(
        {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": name, "cluster": {"server": endpoint, "certificate-authority-data": login["ca"]}}],
            "users": [{"name": admin, "user": user}],
            "contexts": [{"name": admin, "context": {"cluster": name, "user": admin}}],
            "current-context": admin,
        }
    )


def talosconfig(name: str, control_planes: list[str], login: dict[str, str]) -> str:
    # Never the VIP: it vanishes just when etcd needs repair. And no default nodes, so that `reset` must name its own.
    return yaml.safe_dump({"context": name, "contexts": {name: {"endpoints": control_planes, **login}}})
