"""One boot of one machine: `python -m lab.talos NAME HARDWARE`."""

import asyncio
import json
import sys

from .api import serve
from .node import Node

node = Node(sys.argv[1], json.loads(sys.argv[2]))
node.boot()
asyncio.run(serve(node))
