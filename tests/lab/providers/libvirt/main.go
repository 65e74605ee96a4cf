// Command libvirt bridges the upstream libvirt provider, under the type tokens of the pulumi-libvirt SDK.
package main

import (
	upstream "github.com/dmacvicar/terraform-provider-libvirt/libvirt"
	"github.com/pulumi/pulumi-terraform-bridge/v3/pkg/tfbridge"
	shim "github.com/pulumi/pulumi-terraform-bridge/v3/pkg/tfshim/sdk-v2"
)

func main() {
	provider := tfbridge.ProviderInfo{
		Name:    "libvirt",
		Version: "0.5.4",
		P:       shim.NewProvider(upstream.Provider()),
		Resources: map[string]*tfbridge.ResourceInfo{
			"libvirt_cloudinit_disk": {Tok: "libvirt:index/cloudInitDisk:CloudInitDisk"},
			"libvirt_domain":         {Tok: "libvirt:index/domain:Domain"},
			"libvirt_network":        {Tok: "libvirt:index/network:Network"},
			"libvirt_volume":         {Tok: "libvirt:index/volume:Volume"},
		},
	}
	provider.SetAutonaming(255, "-")
	tfbridge.Main(provider.Name, provider.Version, provider, []byte(`{"name":"libvirt"}`))
}
