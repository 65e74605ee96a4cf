# yaml-language-server: $schema=../docs/stack.schema.json
# k3s on hosts that already run Linux. With no ssh.privateKey or ssh.password, Boatyard logs in through your agent.
config:
  boatyard:name: attic
  boatyard:k3s:
    version: v1.33.7+k3s3
  boatyard:network:
    endpoint: kubernetes.example.net
    vip: 192.0.2.10
    cni: flannel
  boatyard:ssh:
    user: ops
  boatyard:pools:
    server:
      role: controlplane
      platform: existing
      nodes:
        fir: {address: 192.0.2.11}
    agent:
      platform: existing
      nodes:
        yew:
          address: yew.example.net
          ssh: {port: 2222}
          dataDisks:
            media: {device: /dev/disk/by-id/ata-WDC_WD40_1234}
