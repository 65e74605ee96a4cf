"""One stack is one cluster: read its config, build it, export how to reach it."""

from typing import Any

import pulumi

from boatyard import TalosCluster, last_record, stack_spec


async def main() -> dict[str, Any]:
    spec = stack_spec()
    return TalosCluster(spec.name, spec, await last_record()).outputs


pulumi.run(main)
