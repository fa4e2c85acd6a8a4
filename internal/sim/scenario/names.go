package scenario

import (
	"regexp"
	"strings"
)

var (
	namePattern = regexp.MustCompile(`^[a-z][a-z0-9-]*$`)
	// referencePattern matches ${name}, and $${name}, which is how to write that text itself.
	referencePattern = regexp.MustCompile(`\$?\$\{[^}]*\}`)
)

// reference is ${name}, for NodeClaim names, or ${name.node}, for Node names.
type reference struct {
	name string
	node bool
}

// parseReference takes a match of referencePattern, and returns false for an escaped one.
func parseReference(match string) (reference, bool) {
	inner, ok := strings.CutPrefix(match, "${")
	name, node := strings.CutSuffix(strings.TrimSuffix(inner, "}"), ".node")
	return reference{name: name, node: node}, ok
}

func references(text string) []reference {
	var refs []reference
	for _, match := range referencePattern.FindAllString(text, -1) {
		if ref, ok := parseReference(match); ok {
			refs = append(refs, ref)
		}
	}
	return refs
}

// isReference reports whether the word is one reference and nothing else.
func isReference(word string) bool {
	return strings.HasPrefix(word, "${") && referencePattern.FindString(word) == word
}

// picked is what a name stands for.
type picked struct {
	claims []claim
	// launches is how many NodeClaims the run had seen by then.
	launches int
}

// picks holds the names defined so far.
type picks map[string]picked

func (p picks) resolve(ref reference) []string {
	var names []string
	for _, c := range p[ref.name].claims {
		if ref.node {
			names = append(names, c.node)
		} else {
			names = append(names, c.name)
		}
	}
	return names
}

func (p picks) expand(text string) string {
	return referencePattern.ReplaceAllStringFunc(text, func(match string) string {
		if ref, ok := parseReference(match); ok {
			return strings.Join(p.resolve(ref), " ")
		}
		return match[1:]
	})
}

// expandCommand gives each node of a name its own argument.
func (p picks) expandCommand(c command) command {
	var expanded command
	for _, word := range c {
		if isReference(word) {
			expanded = append(expanded, p.resolve(references(word)[0])...)
		} else {
			expanded = append(expanded, p.expand(word))
		}
	}
	return expanded
}
