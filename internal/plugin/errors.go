package plugin

import (
	"errors"
	"fmt"
	"net/url"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// Scripts rely on these; docs/plugin.md lists them.
const (
	exitOK          = 0
	exitFailed      = 1
	exitUsage       = 2
	exitRefused     = 3
	exitNotFound    = 4
	exitTimedOut    = 5
	exitInterrupted = 130
)

// failure is an error that is fit to print as it is.
type failure struct {
	code    int
	message string
}

func (f failure) Error() string { return f.message }

func fail(code int, format string, args ...any) failure {
	return failure{code: code, message: fmt.Sprintf(format, args...)}
}

func refuse(format string, args ...any) error { return fail(exitRefused, format, args...) }

// withAdvice words any error for an operator.
func withAdvice(err error) failure {
	if f, ok := errors.AsType[failure](err); ok {
		return f
	}
	if request, ok := errors.AsType[*url.Error](err); ok {
		if address, err := url.Parse(request.URL); err == nil {
			return fail(exitFailed, "cannot reach the cluster at %s: %v", address.Host, request.Err)
		}
	}
	if apierrors.IsUnauthorized(err) {
		return fail(exitFailed, "the cluster did not accept your credentials; log in again or choose another --context")
	}
	return fail(exitFailed, "%v", err)
}
