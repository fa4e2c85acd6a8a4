//go:build !core_v1_14

package adapter

// An older core lacks this package, which stops a build before the compiler gets to the message in package cloud.
//
//line wrong adapter for Karpenter before v1.15; build with make provider, or for v1.14 with -tags=core_v1_14:1
import _ "sigs.k8s.io/karpenter/pkg/controllers/pod/deletioncost" // The go command names the first file that imports it.
