# yaml-language-server: $schema=../docs/stack.schema.json
# One UEFI machine on a bridge of the host, from a base volume that is already in the pool. It also runs workloads.
config:
  boatyard:name: solo
  boatyard:talos:
    version: v1.11.6
    kubernetesVersion: v1.34.3
  boatyard:libvirt:
    bridge: br0
    storagePool: vms
    image: talos-1.11.6.qcow2
    firmware: /usr/share/OVMF/OVMF_CODE_4M.fd
  boatyard:network:
    cidr: 192.0.2.0/24
    gateway: 192.0.2.1
    nameservers: [192.0.2.1]
  boatyard:pools:
    all:
      role: controlplane
      nodes:
        one: {address: 192.0.2.50}
      dataDisks:
        data: {size: 32GiB}
  boatyard:addons:
    cilium: {version: 1.19.6}
