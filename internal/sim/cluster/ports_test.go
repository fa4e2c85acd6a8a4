package cluster

import (
	"net"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
)

var _ = It("A restart waits until the old server's socket is closed", func(ctx SpecContext) {
	r, err := reservePorts(1)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(r.release)
	old, err := net.Listen("tcp", address(r.ports[0]))
	Expect(err).NotTo(HaveOccurred())

	freed := lo.Async(func() error { return awaitFreePort(ctx, r.ports[0]) })
	Consistently(freed).WithTimeout(200 * time.Millisecond).ShouldNot(Receive())
	Expect(old.Close()).To(Succeed())
	Eventually(freed).WithTimeout(10 * time.Second).Should(Receive(BeNil()))
})
