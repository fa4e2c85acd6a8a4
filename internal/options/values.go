package options

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/keys"
)

// word is a flag that takes "true" or "false".
type word bool

func (w *word) String() string   { return strconv.FormatBool(bool(*w)) }
func (w *word) IsBoolFlag() bool { return true }

func (w *word) Set(value string) error {
	on, ok := keys.Word(value)
	if !ok {
		return errors.New("must be true or false")
	}
	*w = word(on)
	return nil
}

// count is a flag that takes a whole number that is not negative.
type count int

func (c *count) String() string { return strconv.Itoa(int(*c)) }

func (c *count) Set(value string) error {
	number, err := strconv.ParseInt(strings.TrimSpace(value), 10, 32)
	if err != nil || number < 0 {
		return errors.New("must be a whole number from 0 to 2147483647")
	}
	*c = count(number)
	return nil
}

// domain is a flag that takes the prefix of an annotation's key.
type domain string

func (d *domain) String() string { return string(*d) }

func (d *domain) Set(value string) error {
	value = strings.TrimSuffix(strings.TrimSpace(value), "/")
	if len(content.IsDNS1123Subdomain(value)) > 0 {
		return errors.New("must be a domain name in lower case, such as example.com")
	}
	*d = domain(value)
	return nil
}

// duration is a flag that takes a length of time that is not negative.
type duration time.Duration

func (d *duration) String() string {
	return strings.Replace(time.Duration(*d).String(), "h0m0s", "h", 1)
}

func (d *duration) Set(value string) error {
	length, err := time.ParseDuration(strings.TrimSpace(value))
	if err != nil || length < 0 {
		return errors.New("must be a duration in hours, minutes or seconds, such as 168h")
	}
	*d = duration(length)
	return nil
}
