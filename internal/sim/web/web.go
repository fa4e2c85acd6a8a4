// Package web reads URLs for the simulator.
package web

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
)

// Get copies the body at url to a writer. Any status but 200 is an error. header may be nil.
func Get(ctx context.Context, url string, header http.Header, to io.Writer) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, http.NoBody)
	if err != nil {
		return err
	}
	maps.Copy(request.Header, header)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("downloading %s: %s", url, response.Status)
	}
	if _, err := io.Copy(to, response.Body); err != nil {
		return fmt.Errorf("downloading %s: %w", url, err)
	}
	return nil
}
