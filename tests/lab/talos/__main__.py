"""One boot of one machine: `python -m lab.talos NAME HARDWARE_FILE`."""

import asyncio
import json
import sys
from pathlib import Path

from .api import serve
from .node import Node

node = Node(sys.argv[1], json.loads(Path(sys.argv[2]).read_text()))
node.boot()
asyncio.run(serve(node))
