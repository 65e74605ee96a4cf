"""The steps that run once for the whole cluster."""

import json
import secrets
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from importlib import import_module

from . import requests
from .credentials import admin_login
from .safety import API_PATIENCE, Live
from .waiting import NotYet, glance, wait


def anchor(request: requests.Anchor) -> str:
    maker = import_module(f".{request.distribution}_config", __package__)
    keys = maker.anchor_keys(request)
    roots = requests.Roots(
        distribution=request.distribution, id=secrets.token_hex(4), keys=keys, contract=request.contract
    )
    return roots.model_dump_json()


def found(request: requests.Found) -> None:
    """The only step that founds. A node's own guard is local: any empty one would found a second cluster."""
    live, first = Live(request.first.cluster), request.first.node
    if glance(live.kube.healthy):
        return
    ours = live.distribution.reach(first)
    with ThreadPoolExecutor() as threads:
        answers = threads.map(lambda peer: glance(lambda: live.distribution.is_ours(peer)), request.peers)
        configured = [peer for peer, answer in zip(request.peers, answers, strict=True) if answer]
    # Before the founding, only this step configures a node. So two configured ones mean that it has happened,
    # and a single one was the choice of an earlier try.
    if len(configured) + ours > 1:
        return
    if configured:
        live.distribution.bootstrap(configured[0], None)
    else:
        live.distribution.configure(first, request.first.setup, ours, before_restart=lambda: None)
        live.distribution.bootstrap(first, request.first.setup)


def access(request: requests.Access) -> str:
    """Print admin logins once the API answers, as a provider that gets them starts at once."""
    live = Live(request.cluster)
    wait(request.cluster.name, f"the Kubernetes API at {request.cluster.endpoint}", API_PATIENCE, live.kube.healthy)
    kubernetes = admin_login(live.distribution.kubernetes_ca, timedelta(days=365))
    return json.dumps({"kubernetes": kubernetes, "distribution": live.distribution.admin_login})


def ready(request: requests.Ready) -> None:
    """Ends the first build. From then on, each member waits to be Ready itself."""
    kube = Live(request.cluster).kube

    def attempt() -> None:
        nodes = kube.nodes()
        if late := [name for name in request.nodes if name not in nodes or not nodes[name].ready]:
            reason = nodes[late[0]].complaint if late[0] in nodes else "no such Node"
            raise NotYet(f"not Ready: {', '.join(late)} ({reason})")
        kube.set_networked()

    wait(request.cluster.name, "Ready nodes", request.timeout, attempt, "Look at the CNI's pods in kube-system.")
