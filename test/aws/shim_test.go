package aws

import (
	"encoding/xml"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	"github.com/samber/lo"
)

// The cloud offers only these instance types. Moto takes many seconds to describe all that it knows, at each start of the provider.
const (
	small = "c5.large"
	large = "m5.xlarge"
)

const noCapacity = "InsufficientInstanceCapacity"

// shim stands before moto. It makes up for what moto lacks, and notes when each instance was launched and terminated.
type shim struct {
	moto          moto
	proxy         *httputil.ReverseProxy
	securityGroup string
	// full makes each launch fail for lack of capacity.
	full atomic.Bool

	mu                   sync.Mutex
	launched, terminated map[string]time.Time
}

func newShim(m moto, securityGroup string) *shim {
	proxy := httputil.NewSingleHostReverseProxy(lo.Must(url.Parse(string(m))))
	// Each kill of the controller cuts off its long poll of the queue, which is no news.
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	return &shim{moto: m, proxy: proxy, securityGroup: securityGroup, launched: map[string]time.Time{}, terminated: map[string]time.Time{}}
}

func (s *shim) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !strings.HasPrefix(r.Header.Get("Content-Type"), formType) {
		s.proxy.ServeHTTP(w, r)
		return
	}
	if err := r.ParseForm(); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	form := r.PostForm
	switch form.Get("Action") {
	case "DescribeInstanceTypes", "DescribeSpotPriceHistory":
		form.Set("InstanceType.1", small)
		form.Set("InstanceType.2", large)
	case "DescribeInstanceTypeOfferings":
		form.Set("Filter.1.Name", "instance-type")
		form.Set("Filter.1.Value.1", small)
		form.Set("Filter.1.Value.2", large)
	case "TerminateInstances":
		for i := 1; form.Has(fmt.Sprint("InstanceId.", i)); i++ {
			s.note(s.terminated, form.Get(fmt.Sprint("InstanceId.", i)))
		}
	case "CreateFleet":
		if form.Get("DryRun") != "true" {
			s.createFleet(w, r)
			return
		}
	}
	s.forward(w, r)
}

// forward sends the request's parsed form on.
func (s *shim) forward(w http.ResponseWriter, r *http.Request) {
	body := r.PostForm.Encode()
	r.Body, r.ContentLength = io.NopCloser(strings.NewReader(body)), int64(len(body))
	s.proxy.ServeHTTP(w, r)
}

// createFleet gives new instances their security group. Moto drops that of the launch template, so each node would be drifted.
func (s *shim) createFleet(w http.ResponseWriter, r *http.Request) {
	if s.full.Load() {
		refuseFleet(w, r.PostForm)
		return
	}
	answer := httptest.NewRecorder()
	s.forward(answer, r)
	var fleet struct {
		IDs []string `xml:"fleetInstanceSet>item>instanceIds>item"`
	}
	if err := xml.Unmarshal(answer.Body.Bytes(), &fleet); err != nil {
		GinkgoWriter.Printf("Moto answered CreateFleet with %d: %s\n", answer.Code, answer.Body)
	}
	for _, id := range fleet.IDs {
		s.note(s.launched, id)
		if _, err := s.moto.query("ec2", "ModifyInstanceAttribute", "InstanceId", id, "GroupId.1", s.securityGroup); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
	}
	w.WriteHeader(answer.Code)
	_, _ = answer.Body.WriteTo(w)
}

// refuseFleet answers as EC2 does without capacity: the call succeeds, with an error for each offering that was asked for.
func refuseFleet(w io.Writer, form url.Values) {
	fmt.Fprint(w, "<CreateFleetResponse><fleetId>fleet-refused</fleetId><errorSet>")
	for key := range form {
		if override, isOffering := strings.CutSuffix(key, ".InstanceType"); isOffering {
			fmt.Fprintf(w, "<item><errorCode>%s</errorCode><errorMessage>The zone is full.</errorMessage><launchTemplateAndOverrides><overrides>"+
				"<instanceType>%s</instanceType><availabilityZone>%s</availabilityZone></overrides></launchTemplateAndOverrides></item>",
				noCapacity, form.Get(key), form.Get(override+".AvailabilityZone"))
		}
	}
	fmt.Fprint(w, "</errorSet></CreateFleetResponse>")
}

func (s *shim) note(times map[string]time.Time, id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if times[id].IsZero() {
		times[id] = time.Now()
	}
}

// Lifetime returns when the provider launched an instance, and when it first asked to terminate it.
func (s *shim) Lifetime(id string) (launched, terminated time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.launched[id], s.terminated[id]
}
