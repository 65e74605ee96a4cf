# yaml-language-server: $schema=../docs/stack.schema.json
# k3s on Proxmox: three servers behind a VIP, cloned from a template over two hosts. One pool of agents uses DHCP, so
# the template needs qemu-guest-agent. The other starts from a stock cloud image, so it needs addresses.
config:
  boatyard:name: yard
  boatyard:k3s:
    version: stable
    serverConfig:
      disable: [traefik]
  boatyard:network:
    cidr: 203.0.113.0/24
    gateway: 203.0.113.1
    nameservers: [203.0.113.1]
    domain: example.com
    vip: 203.0.113.10
    cni: flannel
  boatyard:ssh:
    user: ops
  boatyard:proxmox:
    endpoint: https://pve.example.com:8006
    hosts: [pve1, pve2]
    template: debian-13
    resourcePool: kubernetes
    vlan: 30
  boatyard:pools:
    server: {role: controlplane, count: 3, firstAddress: 203.0.113.11}
    agent: {count: 1, memory: 2GiB}
    storage:
      count: 1
      firstAddress: 203.0.113.31
      dataDisks:
        fast: {size: 50GiB}
        bulk: {size: 500GiB, datastore: bulk}
      proxmox:
        image: https://cloud.debian.org/images/cloud/trixie/latest/debian-13-generic-amd64.qcow2
        sockets: 2
        numa: true
        extraNics: [{bridge: vmbr1, vlan: 40}]
  boatyard:kubeconfigPath: ./
