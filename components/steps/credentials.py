"""Kubernetes admin credentials, minted from the cluster's CA. No node has to answer for them."""

from base64 import b64decode, b64encode
from datetime import UTC, datetime, timedelta

import yaml


def admin_login(ca: dict[str, str], lifetime: timedelta) -> dict[str, str]:
    """`ca` has `crt` and `key`, and the result has `ca`, `crt` and `key`: all PEM, in base64."""
    # Imported here, as the program and `boatyard check` load this module only to write config files.
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec, rsa

    signer = serialization.load_pem_private_key(b64decode(ca["key"]), None)
    assert isinstance(signer, ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey)
    key, now, pem = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC), serialization.Encoding.PEM
    certificate = (
        x509.CertificateBuilder()
        .issuer_name(x509.load_pem_x509_certificate(b64decode(ca["crt"])).subject)
        .subject_name(x509.Name.from_rfc4514_string("CN=admin,O=system:masters"))
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(hours=1))  # The nodes' clocks may be behind ours.
        .not_valid_after(now + lifetime)
        .add_extension(x509.ExtendedKeyUsage([x509.oid.ExtendedKeyUsageOID.CLIENT_AUTH]), critical=False)
        .sign(signer, hashes.SHA256())
    )
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return {
        "ca": ca["crt"],
        "crt": b64encode(certificate.public_bytes(pem)).decode(),
        "key": b64encode(private).decode(),
    }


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
