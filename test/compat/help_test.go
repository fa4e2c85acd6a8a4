package compat

import (
	"regexp"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"
	"github.com/samber/lo"
)

var (
	// A flag as Cobra prints it, and as package flag does: shorthand, name, the name of its value, and usage.
	cobraFlag = regexp.MustCompile(`(?m)^  (?:(-\w), |    )--([\w-]+)( \S+)?  +(.*)$`)
	goFlag    = regexp.MustCompile(`(?m)^  ()-([\w-]+)( \S+)?\n    \t(.*)$`)

	defaultNote  = regexp.MustCompile(`\(default (.+)\)$`)
	variableNote = regexp.MustCompile(`\(env (\w+)\)`)
	commandList  = regexp.MustCompile(`(?m)^[\w ]*Commands:\n(?:  .*\n)+`)
	commandEntry = regexp.MustCompile(`(?m)^  ([\w-]+)`)
)

// commandLine reads from --help the facts of a command and of all below it.
func (c checkout) commandLine(program string, args ...string) facts {
	GinkgoHelper()
	cmd := c.command(program, slices.Concat(args, []string{"--help"})...)
	session := run(cmd)
	Expect(session).To(gexec.Exit(0))
	help := strings.ReplaceAll(string(session.Out.Contents())+string(session.Err.Contents()), cmd.Dir, "~")

	name := strings.Join(slices.Concat([]string{program}, args), " ")
	found := facts{}.Insert(name)
	for _, match := range slices.Concat(cobraFlag.FindAllStringSubmatch(help, -1), goFlag.FindAllStringSubmatch(help, -1)) {
		for _, fact := range flagFacts(match[1], match[3] != "", match[4]) {
			found.Insert(name + " --" + match[2] + " " + fact)
		}
	}
	for _, match := range commandEntry.FindAllStringSubmatch(strings.Join(commandList.FindAllString(help, -1), ""), -1) {
		// What lies below these two is Cobra's own.
		if sub := match[1]; sub == "help" || sub == "completion" {
			found.Insert(name + " " + sub)
		} else {
			found = found.Union(c.commandLine(program, slices.Concat(args, []string{sub})...))
		}
	}
	return found
}

func flagFacts(shorthand string, takesValue bool, usage string) []string {
	defaults := []string{lo.Ternary(takesValue, "zero", "false")}
	if note := defaultNote.FindStringSubmatch(usage); note != nil {
		// One line for each item, so that a new gate in --feature-gates is an addition.
		defaults = strings.Split(strings.Trim(note[1], `"`), ",")
	}
	found := lo.Map(defaults, func(value string, _ int) string {
		return lo.Ternary(takesValue, "value", "switch") + " default " + value
	})
	if shorthand != "" {
		found = append(found, "short "+shorthand)
	}
	if note := variableNote.FindStringSubmatch(usage); note != nil {
		found = append(found, "env "+note[1])
	}
	return found
}
