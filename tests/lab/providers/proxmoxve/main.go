// Command proxmoxve bridges the upstream Proxmox provider, under the type tokens of the pulumi-proxmoxve SDK.
package main

import (
	"context"

	"github.com/bpg/terraform-provider-proxmox/fwprovider"
	sdkprovider "github.com/bpg/terraform-provider-proxmox/proxmoxtf/provider"
	framework "github.com/pulumi/pulumi-terraform-bridge/v3/pkg/pf/tfbridge"
	"github.com/pulumi/pulumi-terraform-bridge/v3/pkg/tfbridge"
	shim "github.com/pulumi/pulumi-terraform-bridge/v3/pkg/tfshim/sdk-v2"
)

const version = "8.6.0"

// Upstream is written half with SDKv2 (0) and half with the Plugin Framework (1), so each token needs a route.
const routes = `{"mux": {
	"resources": {"proxmoxve:index/vmLegacy:VmLegacy": 0, "proxmoxve:download/file:File": 1},
	"functions": {"proxmoxve:index/getVmsLegacy:getVmsLegacy": 0}
}}`

func main() {
	ctx := context.Background()
	sdk := shim.NewProvider(sdkprovider.ProxmoxVirtualEnvironment())
	provider := tfbridge.ProviderInfo{
		Name:         "proxmox",
		Version:      version,
		P:            framework.MuxShimWithPF(ctx, sdk, fwprovider.New(version)()),
		MetadataInfo: tfbridge.NewProviderMetadata([]byte(routes)),
		Resources: map[string]*tfbridge.ResourceInfo{
			"proxmox_download_file":          {Tok: "proxmoxve:download/file:File"},
			"proxmox_virtual_environment_vm": {Tok: "proxmoxve:index/vmLegacy:VmLegacy"},
		},
		DataSources: map[string]*tfbridge.DataSourceInfo{
			"proxmox_virtual_environment_vms": {Tok: "proxmoxve:index/getVmsLegacy:getVmsLegacy"},
		},
	}
	provider.SetAutonaming(255, "-")
	framework.MainWithMuxer(ctx, "proxmoxve", provider, []byte(`{"name":"proxmoxve"}`))
}
