"""One stack is one cluster: read its config, build it, export how to reach it."""

from typing import Any

import pulumi

from boatyard import K3sCluster, TalosCluster, last_record, stack_spec


async def main() -> dict[str, Any]:
    spec = stack_spec()
    kind = K3sCluster if spec.k3s else TalosCluster
    return kind(spec.name, spec, await last_record()).outputs


pulumi.run(main)
