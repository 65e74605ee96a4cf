# yaml-language-server: $schema=docs/stack.schema.json
# A small cluster on this machine's libvirt, in a NAT network of its own.
config:
  boatyard:name: dev
  boatyard:talos:
    version: v1.12.6
    kubernetesVersion: v1.34.3
  boatyard:libvirt:
    uri: qemu:///system
  boatyard:network:
    cidr: 10.77.0.0/24
    vip: 10.77.0.10
    domain: dev.test
  boatyard:pools:
    control:
      role: controlplane
      count: 1
      firstAddress: 10.77.0.11
      disk: 20GiB
    worker:
      count: 2
      firstAddress: 10.77.0.21
      memory: 2GiB
      disk: 20GiB
      labels: {node-role.kubernetes.io/worker: ""}
  boatyard:addons:
    cilium: {version: 1.18.12}
