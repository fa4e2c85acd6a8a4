package aws

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
)

const (
	// clusterName also names the nodes' role and the queue.
	clusterName = "conformance"
	account     = "123456789012"
	zoneA       = region + "a"
	zoneB       = region + "b"
)

// cloud is an account with what the provider expects to find. The specs read it from moto itself, and the provider
// reaches it through the shim.
type cloud struct {
	moto     moto
	shim     *shim
	endpoint string

	subnets       []string
	securityGroup string
	// earlier has the instances of earlier specs, which moto goes on listing.
	earlier []string
}

func startCloud() *cloud {
	GinkgoHelper()
	m := startMoto()
	c := &cloud{moto: m}
	vpc := m.create("CreateVpc", "vpcId", "CidrBlock", "10.0.0.0/16")
	for i, zone := range []string{zoneA, zoneB} {
		block := fmt.Sprintf("10.0.%d.0/20", 16*i)
		c.subnets = append(c.subnets, m.create("CreateSubnet", "subnetId", "VpcId", vpc, "AvailabilityZone", zone, "CidrBlock", block))
	}
	c.securityGroup = m.create("CreateSecurityGroup", "groupId", "VpcId", vpc, "GroupName", "nodes", "GroupDescription", "nodes")
	Expect(m.query("iam", "CreateRole", "RoleName", clusterName, "AssumeRolePolicyDocument", "{}")).Error().NotTo(HaveOccurred())
	m.callSQS("CreateQueue", map[string]string{"QueueName": clusterName})
	Expect(m.post("eks", "/clusters", http.Header{"Content-Type": {"application/json"}}, fmt.Sprintf(
		`{"name": %q, "roleArn": "arn:aws:iam::%s:role/%[1]s", "resourcesVpcConfig": {}, "kubernetesNetworkConfig": {"serviceIpv4Cidr": "10.100.0.0/16"}}`,
		clusterName, account))).Error().NotTo(HaveOccurred())

	c.shim = newShim(m, c.securityGroup)
	server := httptest.NewServer(c.shim)
	DeferCleanup(server.Close)
	c.endpoint = server.URL
	return c
}

// Instances returns all that were launched during this spec.
func (c *cloud) Instances() []instance {
	GinkgoHelper()
	return lo.Reject(c.moto.instances(), func(i instance, _ int) bool { return slices.Contains(c.earlier, i.ID) })
}

// Running returns those that have not been terminated.
func (c *cloud) Running() []instance {
	GinkgoHelper()
	return lo.Filter(c.Instances(), func(i instance, _ int) bool { return i.State == "running" })
}

// Terminated returns the ids of the others.
func (c *cloud) Terminated() []string {
	GinkgoHelper()
	return lo.FilterMap(c.Instances(), func(i instance, _ int) (string, bool) { return i.ID, i.State != "running" })
}

// Reset leaves the next spec a cloud with capacity and no instances.
func (c *cloud) Reset() {
	GinkgoHelper()
	for _, i := range c.Instances() {
		Expect(c.moto.query("ec2", "TerminateInstances", "InstanceId.1", i.ID)).Error().NotTo(HaveOccurred())
		c.earlier = append(c.earlier, i.ID)
	}
	c.shim.full.Store(false)
}

// Announce puts an event on the interruption queue, as a rule of EventBridge would.
func (c *cloud) Announce(source, detailType string, detail map[string]any) {
	GinkgoHelper()
	event := map[string]any{"version": "0", "source": source, "detail-type": detailType, "time": time.Now(), "detail": detail}
	c.moto.callSQS("SendMessage", map[string]string{
		"QueueUrl": fmt.Sprintf("%s/%s/%s", c.moto, account, clusterName), "MessageBody": string(lo.Must(json.Marshal(event))),
	})
}
