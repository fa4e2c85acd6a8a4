package main

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/distribution/reference"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// writeTarball archives an OCI layout, with the manifest.json that Docker's classic image store reads instead.
func writeTarball(path string, target reference.NamedTagged, index v1.ImageIndex) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	// The tarball is renamed into place, so that a failure leaves no half of one.
	work, err := os.MkdirTemp(filepath.Dir(path), ".unfinished")
	if err != nil {
		return err
	}
	defer os.RemoveAll(work)

	entries, err := layoutOf(filepath.Join(work, "layout"), target, index)
	if err != nil {
		return err
	}
	manifest, err := dockerManifest(target, index)
	if err != nil {
		return err
	}
	file, err := os.Create(filepath.Join(work, "tarball"))
	if err != nil {
		return err
	}
	if err := errors.Join(writeTar(file, append(entries, entry{path: "manifest.json", mode: 0o644, content: manifest})), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

func layoutOf(folder string, target reference.NamedTagged, index v1.ImageIndex) ([]entry, error) {
	store, err := layout.Write(folder, empty.Index)
	if err != nil {
		return nil, err
	}
	// With only the standard annotation, which holds the tag, a loaded image would not get its name.
	names := map[string]string{"org.opencontainers.image.ref.name": target.Tag(), "io.containerd.image.name": target.String()}
	if err := store.AppendIndex(index, layout.WithAnnotations(names)); err != nil {
		return nil, err
	}
	var entries []entry
	files := os.DirFS(folder)
	err = fs.WalkDir(files, ".", func(path string, file fs.DirEntry, err error) error {
		if err != nil || path == "." {
			return err
		}
		if file.IsDir() {
			entries = append(entries, folderAt(path+"/"))
			return nil
		}
		content, err := fs.ReadFile(files, path)
		entries = append(entries, entry{path: path, mode: 0o644, content: content})
		return err
	})
	return entries, err
}

// dockerManifest can give a tag only one platform, so it prefers the one that this machine can run.
func dockerManifest(target reference.NamedTagged, index v1.ImageIndex) ([]byte, error) {
	list, err := index.IndexManifest()
	if err != nil {
		return nil, err
	}
	native := slices.IndexFunc(list.Manifests, func(d v1.Descriptor) bool { return d.Platform.Architecture == runtime.GOARCH })
	image, err := index.Image(list.Manifests[max(native, 0)].Digest)
	if err != nil {
		return nil, err
	}
	manifest, err := image.Manifest()
	if err != nil {
		return nil, err
	}
	blob := func(d v1.Descriptor) string { return "blobs/" + d.Digest.Algorithm + "/" + d.Digest.Hex }
	described := tarball.Descriptor{Config: blob(manifest.Config), RepoTags: []string{reference.FamiliarString(target)}}
	for _, layer := range manifest.Layers {
		described.Layers = append(described.Layers, blob(layer))
	}
	return json.Marshal(tarball.Manifest{described})
}
