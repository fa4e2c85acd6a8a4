package cluster

import (
	"context"
	"fmt"
	"strings"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// WriteKubeconfigOf writes a kubeconfig to path that has nothing but the token of a ServiceAccount, as a pod would.
func (c *Cluster) WriteKubeconfigOf(ctx context.Context, namespace, serviceAccount, path string) error {
	token, err := c.Kubectl(ctx, nil, "create", "token", serviceAccount, "--namespace="+namespace, "--duration=24h")
	if err != nil {
		return fmt.Errorf("%w: %s", err, token)
	}
	config, err := clientcmd.LoadFromFile(c.Kubeconfig())
	if err != nil {
		return fmt.Errorf("reading the kubeconfig of cluster %q: %w", c.name, err)
	}
	for user := range config.AuthInfos {
		config.AuthInfos[user] = &clientcmdapi.AuthInfo{Token: strings.TrimSpace(token)}
	}
	return clientcmd.WriteToFile(*config, path)
}
