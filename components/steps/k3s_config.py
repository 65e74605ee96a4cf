"""The keys of a k3s cluster, made before any node exists, and a node's config.yaml with its token."""

import hashlib
import secrets
from base64 import b64decode
from typing import Any

import yaml

from . import ssh
from .credentials import new_ca, new_signing_key
from .requests import Anchor, Cluster, K3sSetup, Part

_CAS = ("server-ca", "client-ca", "request-header-ca", "etcd/peer-ca", "etcd/server-ca")


class Keys(Part, frozen=True):
    """The text of `Roots.keys`, and so a stored format."""

    token: str
    agent_token: str
    ssh: str
    tls: dict[str, str]
    """By their names in k3s's tls folder: PEM, in base64."""

    def join_token(self, role: str) -> str:
        """In the form with the CA's hash, so that a node trusts no other server with it."""
        digest = hashlib.sha256(b64decode(self.tls["server-ca.crt"])).hexdigest()
        return f"K10{digest}::" + (f"server:{self.token}" if role == "controlplane" else f"node:{self.agent_token}")


def anchor_keys(request: Anchor) -> str:
    tls = {f"{name}.{part}": pem for name in _CAS for part, pem in new_ca(f"k3s-{name.replace('/', '-')}").items()}
    return Keys(
        token=request.keys or secrets.token_hex(32),
        agent_token=secrets.token_hex(32),
        ssh=ssh.new_key(),
        tls=tls | {"service.key": new_signing_key()},
    ).model_dump_json()


def node_config(cluster: Cluster, role: str, setup: K3sSetup) -> dict[str, Any]:
    """Every server has a `server`, the founder too: with an empty disk and none, it would found a second cluster."""
    keys = Keys.model_validate_json(cluster.roots.keys)
    joining = {"server": cluster.endpoint or "https://localhost:6443", "token": keys.join_token(role)}
    return setup.config | joining | ({"agent-token": keys.agent_token} if role == "controlplane" else {})


def config_text(config: dict[str, Any]) -> str:
    # k3s reads more spellings as numbers and booleans than PyYAML would quote, so all text is quoted.
    node = yaml.representer.SafeRepresenter(default_style='"').represent_data(config)
    for key, value in node.value:
        key.style = None
        for item in value.value if isinstance(value, yaml.SequenceNode) else [value]:
            item.style = item.style if item.tag.endswith(":str") else None
    return str(yaml.serialize(node, width=2**30))
