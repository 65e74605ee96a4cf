// Command kubernetes serves the upstream Kubernetes provider. The SDK carries the schema, so none is needed here.
package main

import "github.com/pulumi/pulumi-kubernetes/provider/v4/pkg/provider"

func main() {
	const name = "kubernetes"
	provider.Serve(name, "4.34.2", []byte(`{"name":"`+name+`"}`), nil)
}
