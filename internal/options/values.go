package options

import (
	"errors"
	"strconv"

	"github.com/karpenter-scaledown/scaledown/internal/keys"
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
