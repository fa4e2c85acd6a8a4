// Package tools installs the programs that the local cluster and the charts need into the user's cache folder.
package tools

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// KubernetesVersion is the version of the control plane and of kubectl.
const KubernetesVersion = "1.34.3"

// Paths says where each program is.
type Paths struct {
	Etcd, KubeAPIServer, KubeControllerManager, KubeScheduler, Kubectl, Kwok, Kwokctl string
}

// Ensure installs whatever is missing and reports that on progress, which may be nil.
// Any number of processes may call it at once.
func Ensure(ctx context.Context, progress io.Writer) (Paths, error) {
	var p Paths
	for _, b := range []bundle{
		{
			name:    "kubernetes-" + KubernetesVersion,
			install: installKubernetes,
			programs: []program{
				{name: "kube-apiserver", path: &p.KubeAPIServer},
				{name: "kube-controller-manager", path: &p.KubeControllerManager},
				{name: "kube-scheduler", path: &p.KubeScheduler},
				{name: "kubectl", path: &p.Kubectl},
			},
		},
		{
			name:    fmt.Sprintf("etcd-kwok-%.6x", sha256.Sum256([]byte(toolsMod+toolsSum))),
			install: buildSideModule,
			programs: []program{
				{name: "etcd", path: &p.Etcd},
				{name: "kwok", path: &p.Kwok},
				{name: "kwokctl", path: &p.Kwokctl},
			},
		},
	} {
		if err := b.ensure(ctx, progress); err != nil {
			return Paths{}, err
		}
	}
	return p, nil
}

// CacheDir returns the folder that holds everything the simulator keeps on disk.
func CacheDir() (string, error) {
	dir, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("finding the cache folder: %w", err)
	}
	return filepath.Join(dir, "karpenter-scaledown"), nil
}
