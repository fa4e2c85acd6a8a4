package aws

import (
	"encoding/json"
	"encoding/xml"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
)

const (
	region    = "us-east-1"
	accessKey = "testing"
	formType  = "application/x-www-form-urlencoded"
)

// The images are those of testdata/images.json.
const (
	oldImage = "ami-00000000000000001"
	newImage = "ami-00000000000000002"
)

// moto is the URL of a running moto.
type moto string

var listening = regexp.MustCompile(`Running on (http://127\.0\.0\.1:\d+)\s`)

func startMoto() moto {
	GinkgoHelper()
	home := GinkgoT().TempDir()
	log := lo.Must(os.Create(filepath.Join(home, "moto.log")))
	defer log.Close()
	// With setpriv, moto ends even if this process is killed.
	cmd := exec.Command("setpriv", "--pdeathsig=KILL", os.Getenv("MOTO_SERVER"), "--host=127.0.0.1", "--port=0")
	cmd.Env = []string{"HOME=" + home, "AWS_EC2_METADATA_DISABLED=true", "MOTO_AMIS_PATH=" + lo.Must(filepath.Abs("testdata/images.json"))}
	cmd.Stdout, cmd.Stderr = log, log
	Expect(cmd.Start()).To(Succeed())
	DeferCleanup(func() {
		Expect(cmd.Process.Kill()).To(Succeed())
		Expect(cmd.Wait()).To(MatchError(ContainSubstring("killed")))
	})
	logged := func() string { return string(lo.Must(os.ReadFile(log.Name()))) }
	Eventually(logged).Should(MatchRegexp(listening.String()), "moto has not started")
	return moto(listening.FindStringSubmatch(logged())[1])
}

// post sends a request to one service. Moto checks no signature, but reads the service and the region from its scope.
func (m moto) post(service, path string, header http.Header, body string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, string(m)+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = header
	header.Set("Authorization", fmt.Sprintf("AWS4-HMAC-SHA256 Credential=%s/20000101/%s/%s/aws4_request, SignedHeaders=host, Signature=0", accessKey, region, service))
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s answered %s to %s: %s", service, response.Status, body, answer)
	}
	return answer, err
}

// query calls an action of EC2 or IAM. The parameters are pairs of a name and a value.
func (m moto) query(service, action string, parameters ...string) ([]byte, error) {
	form := url.Values{"Action": {action}}
	for _, pair := range lo.Chunk(parameters, 2) {
		form.Set(pair[0], pair[1])
	}
	return m.post(service, "/", http.Header{"Content-Type": {formType}}, form.Encode())
}

// create calls an action of EC2, and returns the text of one element of the answer.
func (m moto) create(action, element string, parameters ...string) string {
	GinkgoHelper()
	answer, err := m.query("ec2", action, parameters...)
	Expect(err).NotTo(HaveOccurred())
	found := regexp.MustCompile("<" + element + ">([^<]+)<").FindSubmatch(answer)
	Expect(found).NotTo(BeNil(), "%s", answer)
	return string(found[1])
}

func (m moto) callSQS(action string, input map[string]string) {
	GinkgoHelper()
	header := http.Header{"Content-Type": {"application/x-amz-json-1.0"}, "X-Amz-Target": {"AmazonSQS." + action}}
	Expect(m.post("sqs", "/", header, string(lo.Must(json.Marshal(input))))).Error().NotTo(HaveOccurred())
}

// instance is a machine as EC2 describes it.
type instance struct {
	ID    string `xml:"instanceId"`
	Image string `xml:"imageId"`
	Type  string `xml:"instanceType"`
	Zone  string `xml:"placement>availabilityZone"`
	State string `xml:"instanceState>name"`
}

// instances includes those that are terminated.
func (m moto) instances() []instance {
	GinkgoHelper()
	answer, err := m.query("ec2", "DescribeInstances")
	Expect(err).NotTo(HaveOccurred())
	var described struct {
		Instances []instance `xml:"reservationSet>item>instancesSet>item"`
	}
	Expect(xml.Unmarshal(answer, &described)).To(Succeed())
	return described.Instances
}
