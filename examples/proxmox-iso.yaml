# yaml-language-server: $schema=../docs/stack.schema.json
# Proxmox VMs that install from an ISO, with tuned hardware, IPv6 beside IPv4, and a worker on DHCP.
config:
  boatyard:name: tuned
  boatyard:talos:
    version: v1.9.6
    kubernetesVersion: v1.32.1
    kernelArgs: [mitigations=auto]
  boatyard:network:
    cidr: [203.0.113.0/24, "2001:db8:1::/64"]
    gateway: [203.0.113.1, "2001:db8:1::1"]
    nameservers: [203.0.113.1]
    ntpServers: [time.example.com]
    domain: example.com
    podCidr: [10.244.0.0/16, "fd00:244::/56"]
    serviceCidr: [10.96.0.0/12, "fd00:96::/112"]
    mirrors:
      docker.io: [https://mirror.example.com]
  boatyard:proxmox:
    endpoint: https://pve.example.com:8006
    hosts: [pve1, pve2]
    datastore: fast
    iso: factory
    bridge: vmbr1
    vlan: 30
    resourcePool: kubernetes
    tags: [k8s]
    description: Talos Linux
    vm:
      scsiHardware: virtio-scsi-single
      vga: {type: std}
    diskOptions: {ssd: true, iothread: true, cache: none, fileFormat: raw}
    nicOptions: {firewall: true}
  boatyard:pools:
    control:
      role: controlplane
      nodes:
        birch: {address: [203.0.113.11, "2001:db8:1::11"], proxmox: {vmId: 311}}
    worker:
      count: 1
      dataDisks:
        scratch: {size: 50GiB, datastore: bulk}
      proxmox:
        hosts: [pve2]
        extraNics: [{bridge: vmbr2}]
  boatyard:addons:
    cilium:
      version: 1.17.18
      values: {hubble: {enabled: false}}
