name: boatyard
description: Kubernetes clusters on your own hardware
runtime:
  name: python
  options:
    virtualenv: .venv
