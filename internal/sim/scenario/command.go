package scenario

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/google/shlex"
	"github.com/samber/lo"

	"github.com/karpenter-scaledown/scaledown/internal/words"
)

const (
	ownClusterOnly = "a scenario works only on its own cluster"
	noOtherFiles   = "a scenario is self-contained; put objects in an apply step"
)

// verbs are the kubectl commands that a scenario may use. Left out are other plugins and those that start a program,
// open a port or edit the kubeconfig.
var verbs = []string{
	"annotate", "autoscale", "cordon", "create", "delete", "describe", "drain", "events", "expose", "get", "label",
	"patch", "rollout", "run", "scale", "scaledown", "set", "taint", "uncordon", "wait",
}

var (
	connectionFlags = []string{
		"-s", "--server", "--kubeconfig", "--kuberc", "--context", "--cluster", "--user", "--username", "--password",
		"--token", "--client-certificate", "--client-key", "--certificate-authority", "--insecure-skip-tls-verify",
		"--tls-server-name", "--proxy-url",
	}
	// fileFlags read or write local files, fetch URLs or start an editor.
	fileFlags = []string{
		"-f", "--filename", "-k", "--kustomize", "--patch-file", "--from-file", "--from-env-file", "--cert", "--key",
		"--cache-dir", "--profile", "--profile-output", "--edit",
	}
	shellOperators = []string{"|", "||", "&", "&&", ";", "<", ">", ">>", "2>&1"}
	plainWord      = regexp.MustCompile(`^[\w@%+=:,./${}-]+$`)
)

// valueShorthands take the rest of their word as a value, so the "s" of -ojson is no flag.
const valueShorthands = "celnoprvL"

// command is the arguments of one kubectl call.
type command []string

func parseCommand(line string) (command, error) {
	split, err := shlex.Split(line)
	if err != nil {
		return nil, fmt.Errorf("splitting the command, %w", err)
	}
	if len(split) < 2 || split[0] != "kubectl" {
		return nil, fmt.Errorf("want a kubectl command, got %.60q", line)
	}
	c := command(split[1:])
	return c, c.validate()
}

func (c command) validate() error {
	for _, word := range c {
		if slices.Contains(shellOperators, word) {
			return fmt.Errorf("%q needs a shell, and commands run without one", word)
		}
		for _, flag := range flagsIn(word) {
			if slices.Contains(connectionFlags, flag) {
				return fmt.Errorf("%s is not allowed: %s", flag, ownClusterOnly)
			}
			if slices.Contains(fileFlags, flag) {
				return fmt.Errorf("%s is not allowed: %s", flag, noOtherFiles)
			}
		}
	}
	switch verb := c.verb(); {
	case verb == "" || verb[0] == '-':
		return errors.New("put the verb first, as in kubectl get pods; only the namespace may come before it")
	case !slices.Contains(verbs, verb):
		return fmt.Errorf("kubectl %s is not allowed; want one of %s", verb, strings.Join(verbs, ", "))
	}
	return nil
}

func (c command) verb() string {
	switch {
	case len(c) == 0:
		return ""
	case len(c) > 1 && (c[0] == "-n" || c[0] == "--namespace"):
		return c[2:].verb()
	case strings.HasPrefix(c[0], "--namespace="):
		return c[1:].verb()
	}
	return c[0]
}

// flagsIn returns the flags that kubectl could read in a word: it takes "_" for "-", and -As for -A -s.
func flagsIn(word string) []string {
	name, _, _ := strings.Cut(word, "=")
	if strings.HasPrefix(name, "--") {
		return []string{strings.ReplaceAll(name, "_", "-")}
	}
	var flags []string
	if letters, ok := strings.CutPrefix(name, "-"); ok {
		for _, letter := range letters {
			flags = append(flags, "-"+string(letter))
			if strings.ContainsRune(valueShorthands, letter) {
				break
			}
		}
	}
	return flags
}

// String returns the command as it would be typed.
func (c command) String() string {
	typed := []string{"kubectl"}
	for _, word := range c {
		typed = append(typed, lo.Ternary(plainWord.MatchString(word), word, words.ForShell(word)))
	}
	return strings.Join(typed, " ")
}
