"""A planned node as the k3s steps take it."""

import hashlib
from collections.abc import Iterator
from functools import cache

from .config.distributions import K3s
from .config.faults import Fault
from .config.stackfile import ENCRYPTED
from .plan.model import Node, Plan
from .render import k3s, kube_vip
from .render.cloud_init import Account
from .steps import k3s_config, requests, ssh


def settings(plan: Plan) -> K3s:
    assert plan.spec.k3s, "a plan without faults has a distribution"
    return plan.spec.k3s


def anchor(plan: Plan) -> requests.Anchor:
    token = settings(plan).token
    return requests.Anchor(
        distribution="k3s",
        contract=kube_vip.DEFAULT_VERSION,
        keys=token.get_secret_value().strip() if token else None,
    )


def setup(plan: Plan, node: Node, roots: requests.Roots, version: str) -> requests.K3sSetup:
    vip = plan.spec.network.vip if node.role == "controlplane" else None
    holder = (
        {kube_vip.PATH: kube_vip.manifest(vip, str(settings(plan).kube_vip_version or roots.contract))} if vip else {}
    )
    login = account(node, roots) if node.is_vm else None
    return requests.K3sSetup(
        version=version,
        download_url=node.k3s.download_url,
        config=k3s.config(plan, node),
        files=k3s.files(plan, node),
        live_files=k3s.host_files(node) | holder,
        mounts={f"/var/mnt/{disk.name}": disk.device or "" for disk in node.data_disks},
        vip=f"{vip}/{vip.max_prefixlen}" if vip else None,
        account=requests.Account(keys=login.keys, password_hash=login.password_hash) if login else None,
    )


def account(node: Node, roots: requests.Roots) -> Account:
    """The stack's own key is always among a VM's, so that the user's can change, and need not be in every checkout."""
    own = k3s_config.Keys.model_validate_json(roots.keys).ssh
    keys = [*map(ssh.public_key, filter(None, [own, node.private_key])), *node.ssh.authorized_keys]
    password = node.ssh.password and node.ssh.password.get_secret_value()
    return Account(node.user, list(dict.fromkeys(keys)), _hashed(password, own) if password else None)


@cache
def _hashed(password: str, secret: str) -> str:
    from passlib.hash import sha512_crypt  # type: ignore[import-untyped]

    # A salt that is drawn anew would show as a change in every preview.
    salt = hashlib.sha256(secret.encode()).hexdigest()[:16]
    return str(sha512_crypt.using(salt=salt, rounds=100_000).hash(password))


def throwaway_config(plan: Plan, node: Node) -> str:
    """The node's config.yaml, with tokens that open nothing."""
    keys = k3s_config.anchor_keys(requests.Anchor(contract="", keys=None))
    roots = requests.Roots(distribution="k3s", id="", keys=keys, contract="")
    cluster = requests.Cluster(name=plan.spec.name, roots=roots, endpoint=plan.endpoint)
    bare = requests.K3sSetup(version="", download_url="", config=k3s.config(plan, node))
    return k3s_config.config_text(k3s_config.node_config(cluster, node.role, bare))


def faults(plan: Plan) -> Iterator[Fault]:
    for path, key in {node.where("ssh.private_key"): node.private_key for node in plan.nodes}.items():
        try:
            if key and key.strip() != ENCRYPTED:
                ssh.public_key(key)
        except ValueError:
            yield Fault(
                path,
                "is not a private key, or needs a passphrase. Give the file's text, with `pulumi config set --secret "
                f"--path {path} < FILE`, or remove it and load the key into an agent.",
            )
