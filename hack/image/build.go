package main

import (
	"archive/tar"
	"bytes"
	"debug/buildinfo"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

// Every date in an image is this one, so that its digest depends only on its programs.
var epoch = time.Unix(0, 0).UTC()

type program struct {
	path, mainPackage string
	platform          v1.Platform
}

// readPrograms sorts the programs by architecture, so that the order of the arguments does not change the digest.
func readPrograms(paths []string) ([]program, error) {
	if len(paths) == 0 {
		return nil, errors.New("no program is given")
	}
	var programs []program
	for _, path := range paths {
		info, err := buildinfo.ReadFile(path)
		if err != nil {
			return nil, fmt.Errorf("BINARY has %q, but must be a controller from make provider: %w", path, err)
		}
		settings := map[string]string{}
		for _, setting := range info.Settings {
			settings[setting.Key] = setting.Value
		}
		// The image has no dynamic loader, which a position-independent program needs even without cgo.
		if settings["GOOS"] != "linux" || settings["CGO_ENABLED"] != "0" || settings["-buildmode"] != "exe" {
			return nil, fmt.Errorf("BINARY has %q, which is not a static Linux program; build it with GOOS=linux make provider", path)
		}
		p := program{path: path, mainPackage: info.Path, platform: v1.Platform{OS: "linux", Architecture: settings["GOARCH"]}}
		for _, other := range programs {
			if other.platform.Equals(p.platform) {
				return nil, fmt.Errorf("BINARY has %q and %q, which are both for %s", other.path, path, p.platform)
			}
			if other.mainPackage != p.mainPackage {
				return nil, fmt.Errorf("BINARY has %q and %q, which are different programs: %s and %s", other.path, path, other.mainPackage, p.mainPackage)
			}
		}
		programs = append(programs, p)
	}
	slices.SortFunc(programs, func(a, b program) int { return strings.Compare(a.platform.Architecture, b.platform.Architecture) })
	return programs, nil
}

func buildIndex(programs []program) (v1.ImageIndex, error) {
	// This is the first place where Go looks for roots on Linux.
	roots, err := layerOf(folderAt("etc/"), folderAt("etc/ssl/"), folderAt("etc/ssl/certs/"),
		entry{path: "etc/ssl/certs/ca-certificates.crt", mode: 0o644, content: certificates()})
	if err != nil {
		return nil, err
	}
	index := mutate.IndexMediaType(empty.Index, types.OCIImageIndex)
	for _, p := range programs {
		image, err := buildImage(p, roots)
		if err != nil {
			return nil, fmt.Errorf("cannot pack %s: %w", p.path, err)
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: plainImage{image}, Descriptor: v1.Descriptor{Platform: &p.platform}})
	}
	return index, nil
}

// A plainImage is listed in an index without the artifactType that the library would add. Older tools drop that field
// when they copy the index, which changes its digest.
type plainImage struct{ v1.Image }

func (i plainImage) Descriptor() (*v1.Descriptor, error) {
	described, err := partial.Descriptor(i.Image)
	if err != nil {
		return nil, err
	}
	described.ArtifactType = ""
	return described, nil
}

func buildImage(p program, roots v1.Layer) (v1.Image, error) {
	content, err := os.ReadFile(p.path)
	if err != nil {
		return nil, err
	}
	controller, err := layerOf(entry{path: "controller", mode: 0o755, content: content})
	if err != nil {
		return nil, err
	}
	base, err := mutate.ConfigFile(mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON), &v1.ConfigFile{
		OS: p.platform.OS, Architecture: p.platform.Architecture, Created: v1.Time{Time: epoch}, RootFS: v1.RootFS{Type: "layers"},
		// The charts give no command. The user is a number, since the kubelet cannot hold a name to runAsNonRoot.
		Config: v1.Config{Entrypoint: []string{"/controller"}, User: "65532:65532"},
	})
	if err != nil {
		return nil, err
	}
	history := v1.History{Created: v1.Time{Time: epoch}}
	return mutate.Append(base, mutate.Addendum{Layer: roots, History: history}, mutate.Addendum{Layer: controller, History: history})
}

// certificates returns Mozilla's roots, as the Go project publishes them in the version that go.mod pins.
func certificates() []byte {
	var all []byte
	for root := range bundle.Roots() {
		// A PEM file cannot say that a root is trusted only up to some date, so it would trust such a root too far.
		if root.Constraint == nil {
			all = append(all, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return all
}

func layerOf(entries ...entry) (v1.Layer, error) {
	var archive bytes.Buffer
	if err := writeTar(&archive, entries); err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive.Bytes())), nil }
	return tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
}

// An entry is a file in a tar archive, or a folder if its path ends in a slash. Root owns it.
type entry struct {
	path    string
	mode    int64
	content []byte
}

func folderAt(path string) entry { return entry{path: path, mode: 0o755} }

func writeTar(w io.Writer, entries []entry) error {
	archive := tar.NewWriter(w)
	for _, e := range entries {
		if err := archive.WriteHeader(&tar.Header{Name: e.path, Mode: e.mode, Size: int64(len(e.content)), ModTime: epoch}); err != nil {
			return err
		}
		if _, err := archive.Write(e.content); err != nil {
			return err
		}
	}
	return archive.Close()
}
