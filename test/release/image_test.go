package release

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"crypto/x509"
	"debug/elf"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/yaml"

	"github.com/karpenter-scaledown/scaledown/internal/sim/tools"
	"github.com/karpenter-scaledown/scaledown/internal/version"
)

// The specs read images with the standard library alone, so that they do not share a mistake with what wrote them.
type (
	descriptor struct {
		Digest, ArtifactType string
		Platform             struct{ OS, Architecture string }
		Annotations          map[string]string
	}
	manifest struct {
		Manifests, Layers []descriptor
		Config            descriptor
	}
	imageConfig struct {
		OS, Architecture string
		Config           struct {
			User       string
			Entrypoint []string
		}
	}
	tarFile struct {
		*tar.Header
		content []byte
	}
	unpacked struct {
		imageConfig
		files map[string]tarFile
	}
)

func decode[T any](content []byte) T {
	GinkgoHelper()
	var value T
	Expect(json.Unmarshal(content, &value)).To(Succeed())
	return value
}

func digestOf(content []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(content)) }

func untar(r io.Reader) map[string]tarFile {
	GinkgoHelper()
	files, archive := map[string]tarFile{}, tar.NewReader(r)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		Expect(err).NotTo(HaveOccurred())
		files[header.Name] = tarFile{header, lo.Must(io.ReadAll(archive))}
	}
}

// unpack returns the images of an index by their platforms. The kind that it asks for is "manifests" or "blobs".
func unpack(digest string, fetch func(kind, digest string) []byte) map[string]unpacked {
	GinkgoHelper()
	verified := func(kind, digest string) []byte {
		content := fetch(kind, digest)
		Expect(digestOf(content)).To(Equal(digest))
		return content
	}
	return lo.SliceToMap(decode[manifest](verified("manifests", digest)).Manifests, func(d descriptor) (string, unpacked) {
		Expect(d.ArtifactType).To(BeEmpty(), "older tools drop it, and so change the digest")
		parts := decode[manifest](verified("manifests", d.Digest))
		image := unpacked{imageConfig: decode[imageConfig](verified("blobs", parts.Config.Digest))}
		for _, layer := range parts.Layers {
			image.files = lo.Assign(image.files, untar(lo.Must(gzip.NewReader(bytes.NewReader(verified("blobs", layer.Digest))))))
		}
		return d.Platform.OS + "/" + d.Platform.Architecture, image
	})
}

// expectToRun checks both platforms' images of tinyMain, and runs the one that this machine can.
func expectToRun(ctx context.Context, images map[string]unpacked) {
	GinkgoHelper()
	Expect(lo.Keys(images)).To(ConsistOf("linux/amd64", "linux/arm64"))
	for platform, machine := range map[string]elf.Machine{"linux/amd64": elf.EM_X86_64, "linux/arm64": elf.EM_AARCH64} {
		image := images[platform]
		Expect(image.OS + "/" + image.Architecture).To(Equal(platform))
		Expect(image.Config.User).To(Equal("65532:65532"))
		Expect(image.Config.Entrypoint).To(HaveExactElements("/controller"))
		Expect(lo.MapValues(image.files, func(f tarFile, _ string) string { return f.FileInfo().Mode().String() })).To(Equal(map[string]string{
			"controller": "-rwxr-xr-x", "etc/": "drwxr-xr-x", "etc/ssl/": "drwxr-xr-x", "etc/ssl/certs/": "drwxr-xr-x", "etc/ssl/certs/ca-certificates.crt": "-rw-r--r--",
		}))
		Expect(lo.Values(image.files)).To(HaveEach(HaveField("ModTime", BeTemporally("==", time.Unix(0, 0)))))
		Expect(elf.NewFile(bytes.NewReader(image.files["controller"].content))).To(HaveField("Machine", machine))

		var roots []string
		for block, rest := pem.Decode(image.files["etc/ssl/certs/ca-certificates.crt"].content); block != nil; block, rest = pem.Decode(rest) {
			roots = append(roots, lo.Must(x509.ParseCertificate(block.Bytes)).Subject.CommonName)
		}
		Expect(roots).To(ContainElements("Amazon Root CA 1", "DigiCert Global Root G2", "GTS Root R1"), "the large clouds need them")

		if platform == runtime.GOOS+"/"+runtime.GOARCH {
			program := filepath.Join(GinkgoT().TempDir(), "controller")
			Expect(os.WriteFile(program, image.files["controller"].content, 0o700)).To(Succeed())
			Expect(exec.CommandContext(ctx, program).CombinedOutput()).To(BeEquivalentTo("running\n"))
		}
	}
}

// It imports nothing, so that it costs little on a cold cache.
const tinyMain = "package main\n\nfunc main() { println(\"running\") }\n"

func folderWith(files map[string]string) string {
	GinkgoHelper()
	folder := GinkgoT().TempDir()
	for name, content := range files {
		Expect(os.MkdirAll(filepath.Dir(filepath.Join(folder, name)), 0o700)).To(Succeed())
		Expect(os.WriteFile(filepath.Join(folder, name), []byte(content), 0o600)).To(Succeed())
	}
	return folder
}

// tinyProgram builds tinyMain as the given main package, into a file that only its owner may use.
func tinyProgram(ctx context.Context, mainPackage, arch string, env ...string) string {
	GinkgoHelper()
	folder := folderWith(map[string]string{"go.mod": "module " + mainPackage + "\ngo 1.26\n", "main.go": tinyMain})
	env = append([]string{"GOFLAGS=", "CGO_ENABLED=0", "GOOS=linux", "GOARCH=" + arch}, env...)
	Expect(run(ctx, "env", append(env, "go", "-C", folder, "build", "-trimpath", "-buildvcs=false", "-o", arch)...)).Error().NotTo(HaveOccurred())
	Expect(os.Chmod(filepath.Join(folder, arch), 0o700)).To(Succeed())
	return filepath.Join(folder, arch)
}

var _ = Describe("make image", Ordered, ContinueOnFailure, func() {
	const companion = version.Module + "/cmd/scaledown-companion"
	var registry, login, amd64, arm64, tarballs string

	BeforeAll(func(ctx context.Context) {
		// Go repeats a cached test only if a file that it has opened changes.
		for _, path := range append(lo.Must(filepath.Glob("../../hack/image/*.*")), "../../hack/image.sh", "../../Makefile") {
			Expect(os.ReadFile(path)).NotTo(BeEmpty())
		}
		program := filepath.Join(GinkgoT().TempDir(), "registry")
		Expect(run(ctx, "env", "GOFLAGS=", "go", "-C", "hack/image", "build", "-buildvcs=false", "-o", program, "./registry")).Error().NotTo(HaveOccurred())
		server := exec.Command(program)
		address := bufio.NewReader(lo.Must(server.StdoutPipe()))
		Expect(server.Start()).To(Succeed())
		DeferCleanup(func() {
			Expect(server.Process.Kill()).To(Succeed())
			_ = server.Wait()
		})
		registry = strings.TrimSpace(lo.Must(address.ReadString('\n')))
		login = folderWith(map[string]string{"config.json": fmt.Sprintf(`{"auths": {%q: {"username": "operator", "password": "secret"}}}`, registry)})
		amd64, arm64 = tinyProgram(ctx, companion, "amd64"), tinyProgram(ctx, companion, "arm64")
	})
	BeforeEach(func() { tarballs = GinkgoT().TempDir() })

	makeTarget := func(ctx context.Context, target string, variables ...string) (string, error) {
		return run(ctx, "env", append([]string{"MAKEFLAGS=", "PUSH=false", "DOCKER_CONFIG=" + login,
			"make", "--no-print-directory", target, "IMAGE_DIR=" + tarballs}, variables...)...)
	}
	get := func(ctx context.Context, path string) (int, []byte) {
		request := lo.Must(http.NewRequestWithContext(ctx, http.MethodGet, "http://"+registry+"/v2/"+path, nil))
		request.SetBasicAuth("operator", "secret")
		response := lo.Must(http.DefaultClient.Do(request))
		defer response.Body.Close()
		return response.StatusCode, lo.Must(io.ReadAll(response.Body))
	}
	pull := func(ctx context.Context, repository, tag string) (string, map[string]unpacked) {
		fetch := func(kind, name string) []byte {
			status, content := get(ctx, repository+"/"+kind+"/"+name)
			Expect(status).To(Equal(http.StatusOK), string(content))
			return content
		}
		digest := digestOf(fetch("manifests", tag))
		return digest, unpack(digest, fetch)
	}

	It("takes a provider to a pushed image and its chart's values, with one digest from any checkout", func(ctx context.Context) {
		// The build is content to find core's import in a comment, which spares it compiling core. The module's path lets it
		// link a small package of ours, so that Go records where that came from.
		provider := folderWith(map[string]string{
			"go.mod":                 "module " + version.Module + "/provider\ngo 1.26\nrequire " + version.CoreModule + " v1.15.3\n",
			"go.sum":                 string(lo.Must(os.ReadFile("../../go.sum"))),
			"cmd/controller/main.go": tinyMain + `// "sigs.k8s.io/karpenter/pkg/controllers"`,
			"cmd/controller/link.go": `package main; import _ "` + version.Module + `/internal/version"`,
		})
		values, err := makeTarget(ctx, "image", "PROVIDER="+provider, "IMAGE="+registry+"/team/karpenter:1.10", "PUSH=true")
		Expect(err).NotTo(HaveOccurred())
		digest, images := pull(ctx, "team/karpenter", "1.10")
		expectToRun(ctx, images)
		Expect(values).To(MatchYAML(lo.Must(yaml.Marshal(map[string]any{"controller": map[string]any{"image": map[string]string{
			"repository": registry + "/team/karpenter", "tag": "1.10", "digest": digest,
		}}}))))
		Expect(os.ReadDir(tarballs)).To(BeEmpty())

		elsewhere := filepath.Join(GinkgoT().TempDir(), "checkout")
		Expect(os.Symlink(lo.Must(filepath.Abs("../..")), elsewhere)).To(Succeed())
		// A shell takes PWD for its folder's name, where that is true.
		Expect(makeTarget(ctx, "image", "PROVIDER="+provider, "IMAGE="+registry+"/team/karpenter:1.10", "PUSH=true", "PWD="+elsewhere)).To(Equal(values))
	})

	It("prints values that pin the companion's chart to the pushed image", func(ctx context.Context) {
		values, err := makeTarget(ctx, "image", "BINARY="+amd64+" "+arm64, "IMAGE="+registry+"/companion:dev", "PUSH=true")
		Expect(err).NotTo(HaveOccurred())
		digest, _ := pull(ctx, "companion", "dev")
		file := filepath.Join(folderWith(map[string]string{"image.yaml": values}), "image.yaml")
		for _, chart := range []string{companionChart, "charts/karpenter-kwok"} {
			Expect(objectIn[appsv1.Deployment](lo.Must(tool(ctx, tools.EnsureHelm, "template", chart, "--values="+file)), "Deployment").Spec.Template.Spec.Containers).
				To(HaveExactElements(And(HaveField("Image", registry+"/companion:dev@"+digest), HaveField("Command", BeEmpty()))))
		}
	})

	It("writes the same tarball each time, in OCI's format and Docker's, and pushes nothing unasked", func(ctx context.Context) {
		name := registry + "/unasked:dev"
		write := func(binaries string) []byte {
			Expect(makeTarget(ctx, "image", "BINARY="+binaries, "IMAGE="+name)).To(BeEmpty())
			return lo.Must(os.ReadFile(filepath.Join(tarballs, strings.ReplaceAll(registry, ":", "_")+"_unasked_dev.tar")))
		}
		tarball := write(amd64 + " " + arm64)
		Expect(digestOf(write(arm64 + " " + amd64))).To(Equal(digestOf(tarball)))
		Expect(os.ReadDir(tarballs)).To(HaveLen(1))
		Expect(lo.T2(get(ctx, "unasked/manifests/dev")).A).To(Equal(http.StatusNotFound))

		files := untar(bytes.NewReader(tarball))
		Expect(files).To(HaveKey("oci-layout"))
		named := decode[manifest](files["index.json"].content).Manifests
		Expect(named).To(HaveExactElements(HaveField("Annotations", HaveKeyWithValue("io.containerd.image.name", name))))
		expectToRun(ctx, unpack(named[0].Digest, func(_, digest string) []byte { return files["blobs/"+strings.Replace(digest, ":", "/", 1)].content }))

		docker := decode[[]struct {
			Config           string
			RepoTags, Layers []string
		}](files["manifest.json"].content)
		Expect(docker).To(HaveExactElements(And(HaveField("RepoTags", ConsistOf(name)), HaveField("Layers", And(HaveLen(2), HaveEach(BeKeyOf(files)))))))
		Expect(decode[imageConfig](files[docker[0].Config].content).Architecture).To(Equal(runtime.GOARCH))
	})

	It("takes one BINARY, even with a space in its path", func(ctx context.Context) {
		binary := filepath.Join(folderWith(map[string]string{"my controller": string(lo.Must(os.ReadFile(arm64)))}), "my controller")
		Expect(makeTarget(ctx, "image", "BINARY="+binary, "IMAGE="+registry+"/single", "PUSH=true")).Error().NotTo(HaveOccurred())
		_, images := pull(ctx, "single", "latest")
		Expect(lo.Keys(images)).To(ConsistOf("linux/arm64"))
	})

	It("refuses programs that would not run, or not as one image", func(ctx context.Context) {
		for binaries, why := range map[string]string{
			"go.mod":            `BINARY has "go.mod", but must be a controller`,
			amd64 + " " + amd64: "are both for linux/amd64",
			amd64 + " " + tinyProgram(ctx, "example.com/other", "arm64"): "are different programs",
			tinyProgram(ctx, companion, "arm64", "CGO_ENABLED=1"):        "is not a static Linux program",
		} {
			Expect(makeTarget(ctx, "image", "BINARY="+binaries)).Error().To(MatchError(ContainSubstring(why)))
		}
	})

	DescribeTable("refuses bad input by name, before it builds a controller", func(ctx context.Context, command, why string) {
		own := strings.NewReplacer("REGISTRY", registry, "LOGGED_OUT", folderWith(map[string]string{"config.json": "{}"}))
		args := strings.Fields(own.Replace(command))
		Expect(makeTarget(ctx, args[0], args[1:]...)).Error().To(MatchError(And(ContainSubstring(own.Replace(why)), Not(ContainSubstring("Building")))))
	},
		Entry(nil, "image PUSH=yes", `PUSH is "yes"`),
		Entry(nil, "image IMAGE_PLATFORMS=darwin/arm64", `IMAGE_PLATFORMS has "darwin/arm64"`),
		Entry(nil, "image IMAGE=same COMPANION_IMAGE=same", `are both "same"`),
		Entry(nil, "image IMAGE=Karpenter", `IMAGE is "Karpenter", but must be a name`),
		Entry(nil, "image COMPANION_IMAGE=a//b", `COMPANION_IMAGE is "a//b", but must be a name`),
		Entry(nil, "companion-image COMPANION_IMAGE=companion:dev@"+digestOf(nil), "must have no digest"),
		Entry(nil, "image PROVIDER=. IMAGE=REGISTRY/karpenter PUSH=true DOCKER_CONFIG=LOGGED_OUT", "you are logged in to REGISTRY"),
	)

	It("pushes no image whose name lacks a registry", func(ctx context.Context) {
		// The packer gets no program, so that it has nothing to send even if its guard fails.
		packer := filepath.Join(GinkgoT().TempDir(), "packer")
		Expect(run(ctx, "env", "GOFLAGS=", "go", "-C", "hack/image", "build", "-buildvcs=false", "-o", packer, ".")).Error().NotTo(HaveOccurred())
		Expect(run(ctx, packer, "-push", "-name=team/karpenter:dev")).
			Error().To(MatchError(ContainSubstring(`IMAGE is "team/karpenter:dev", but to be pushed it must name its registry`)))
	})
})
