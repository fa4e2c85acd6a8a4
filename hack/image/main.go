// Image packs static Linux programs, one for each architecture, into an image. It is a module of its own, so that
// providers do not inherit its libraries. Users reach it through "make image".
package main

import (
	"flag"
	"fmt"
	"log"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/distribution/reference"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

var (
	image    = flag.String("name", "", "the image's name, as in registry.example.com/karpenter:dev")
	variable = flag.String("variable", "IMAGE", "what errors call the name")
	push     = flag.Bool("push", false, "push the image, and print the Helm values for it")
	folder   = flag.String("folder", ".", "where the tarball goes without -push")
	check    = flag.Bool("check", false, "only check the name and, with -push, that the registry would take the image")
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	if err := run(flag.Args()); err != nil {
		log.Fatal("error: ", err)
	}
}

func run(paths []string) error {
	target, err := parseName()
	if err != nil {
		return err
	}
	if *check {
		return checkAccess(target)
	}
	programs, err := readPrograms(paths)
	if err != nil {
		return err
	}
	index, err := buildIndex(programs)
	if err != nil {
		return err
	}
	digest, err := index.Digest()
	if err != nil {
		return err
	}
	var platforms []string
	for _, p := range programs {
		platforms = append(platforms, p.platform.String())
	}
	summary := fmt.Sprintf("%s@%s for %s", reference.FamiliarString(target), digest, strings.Join(platforms, " and "))

	if !*push {
		path := filepath.Join(*folder, strings.NewReplacer("/", "_", ":", "_").Replace(reference.FamiliarString(target))+".tar")
		if err := writeTarball(path, target, index); err != nil {
			return fmt.Errorf("cannot write %s: %w", path, err)
		}
		log.Printf("Wrote %s, with %s. Nothing was pushed or loaded.", path, summary)
		return nil
	}
	tag, err := name.NewTag(target.String())
	if err != nil {
		return err
	}
	if err := remote.WriteIndex(tag, index, remote.WithAuthFromKeychain(authn.DefaultKeychain)); err != nil {
		return fmt.Errorf("cannot push %s: %w", target, err)
	}
	log.Printf("Pushed %s.", summary)
	_, err = os.Stdout.WriteString(helmValues(programs[0], target, digest))
	return err
}

// parseName applies the kubelet's rules for a name, which are stricter than go-containerregistry's.
func parseName() (reference.NamedTagged, error) {
	const example = "such as registry.example.com/karpenter:dev"
	named, err := reference.ParseNormalizedNamed(*image)
	if err != nil {
		return nil, fmt.Errorf("%s is %q, but must be a name %s: %w", *variable, *image, example, err)
	}
	_, pinned := named.(reference.Digested)
	tagged, ok := reference.TagNameOnly(named).(reference.NamedTagged)
	if pinned || !ok {
		return nil, fmt.Errorf("%s is %q, but must have no digest, since that follows from the build", *variable, *image)
	}
	// A bare name means Docker Hub, where a default or a slip must not publish anything.
	if *push && !strings.HasPrefix(strings.TrimPrefix(*image, "index."), "docker.io/") && reference.Domain(named) == "docker.io" {
		return nil, fmt.Errorf("%s is %q, but to be pushed it must name its registry, %s", *variable, *image, example)
	}
	return tagged, nil
}

func checkAccess(target reference.NamedTagged) error {
	if !*push {
		return nil
	}
	tag, err := name.NewTag(target.String())
	if err == nil {
		err = remote.CheckPushPermission(tag, authn.DefaultKeychain, http.DefaultTransport)
	}
	if err != nil {
		return fmt.Errorf("%s is %q, which cannot be pushed; check that the repository exists and that you are logged in to %s: %w",
			*variable, *image, reference.Domain(target), err)
	}
	return nil
}

// helmValues quotes each value, since YAML would read a tag such as 1.10 as a number.
func helmValues(p program, target reference.NamedTagged, digest v1.Hash) string {
	// Our charts are named after their commands. They have no value for a digest, but their tag can carry one.
	if chart, ours := strings.CutPrefix(p.mainPackage, "github.com/karpenter-scaledown/scaledown/cmd/"); ours {
		return fmt.Sprintf("---\n# Values for the chart %s.\nimage:\n  repository: %q\n  tag: %q\n", chart, target.Name(), target.Tag()+"@"+digest.String())
	}
	return fmt.Sprintf("---\n# Values for the provider's chart, as AWS's names them.\ncontroller:\n  image:\n    repository: %q\n    tag: %q\n    digest: %q\n",
		target.Name(), target.Tag(), digest)
}
