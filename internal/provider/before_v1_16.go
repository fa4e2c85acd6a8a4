//go:build !core_v1_16

package provider

func prepare() ([]controllerOption, error) { return nil, nil }
