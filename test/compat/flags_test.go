package compat

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"
)

var _ = Describe("The command line", forEachCheckout(func(c checkout) {
	DescribeTable("has the recorded commands, flags, defaults and variables, in", func(program string) {
		Expect(c.commandLine(program)).To(c.keepRecord(program + ".txt"))
	}, Entry(nil, controller), Entry(nil, companion), Entry(nil, plugin), Entry(nil, simulator))

	DescribeTable("answers --version, in", func(program string) {
		Expect(outputOf(run(c.command(program, "--version")))).To(ContainSubstring(" version "))
	}, Entry(nil, controller), Entry(nil, companion), Entry(nil, plugin), Entry(nil, simulator))

	// --help could go on naming a variable that nothing reads.
	DescribeTable("reads each variable, and stops at a bad value, in", func(program string, variables ...string) {
		for fact := range recorded(program + ".txt") {
			if _, variable, ok := strings.Cut(fact, " env "); ok {
				variables = append(variables, variable)
			}
		}
		for _, variable := range variables {
			cmd := c.command(program)
			cmd.Env = append(cmd.Env, variable+"=no such value")
			session := run(cmd)
			Expect(session).NotTo(gexec.Exit(0))
			Expect(string(session.Err.Contents())).To(ContainSubstring(variable))
		}
	}, Entry(nil, controller, "BIND_ADDRESS"), Entry(nil, companion))
}))
