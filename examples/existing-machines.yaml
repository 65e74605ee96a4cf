# yaml-language-server: $schema=../docs/stack.schema.json
# Machines that are booted into Talos maintenance mode, with addresses that a DHCP server keeps for them.
# Talos erases each `installDisk`. Talos's own flannel is the pod network.
config:
  boatyard:name: shelf
  boatyard:talos:
    version: v1.10.6
    kubernetesVersion: v1.33.3
  boatyard:network:
    endpoint: kubernetes.example.net
    cni: flannel
  boatyard:pools:
    control:
      role: controlplane
      platform: existing
      nodes:
        oak: {address: 192.0.2.11, installDisk: /dev/nvme0n1}
    worker:
      platform: existing
      nodes:
        elm:
          address: elm.example.net
          installDisk: {serial: S4EVNX0R}
          dataDisks:
            media: {device: /dev/disk/by-id/ata-WDC_WD40_1234}
          labels: {example.net/media: true}
