package cluster

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
)

// Write is one change to what the API server has stored.
type Write struct {
	// Revision is the resourceVersion that the write gave the object.
	Revision int64
	// Key is such as /registry/pods/default/web.
	Key string
	// Value is the encoded object: after the write, or before it if it was a deletion.
	Value   []byte
	Deleted bool
}

// Writes follows the cluster's etcd. A watch through the API server would lose changes when that restarts, and gives
// no order between objects of different kinds.
type Writes struct {
	body    io.Closer
	decoder *json.Decoder
}

// WatchWrites sees every write from its return until ctx ends. The caller must Close the result.
func (c *Cluster) WatchWrites(ctx context.Context) (*Writes, error) {
	ports, err := c.configuredPorts()
	if err != nil {
		return nil, err
	}
	// The range ends at the first key that lacks the prefix.
	query, err := json.Marshal(map[string]any{"create_request": map[string]any{
		"key": []byte("/registry/"), "range_end": []byte("/registry0"), "prev_kv": true,
	}})
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+address(ports.EtcdPort)+"/v3/watch", bytes.NewReader(query))
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, fmt.Errorf("watching etcd: %w", err)
	}
	w := &Writes{body: response.Body, decoder: json.NewDecoder(response.Body)}
	// The first answer confirms the watch.
	if _, err := w.Next(); err != nil {
		w.Close()
		return nil, err
	}
	return w, nil
}

// Next waits for more writes, and returns them in the order in which they happened.
func (w *Writes) Next() ([]Write, error) {
	type entry struct {
		Key, Value []byte
		Revision   int64 `json:"mod_revision,string"`
	}
	var answer struct {
		Result *struct {
			Canceled bool
			Events   []struct {
				Type     string
				Current  entry `json:"kv"`
				Previous entry `json:"prev_kv"`
			}
		}
		Error json.RawMessage
	}
	if err := w.decoder.Decode(&answer); err != nil {
		return nil, fmt.Errorf("watching etcd: %w", err)
	}
	if answer.Result == nil || answer.Result.Canceled {
		return nil, fmt.Errorf("etcd ended the watch: %s", answer.Error)
	}
	var writes []Write
	for _, event := range answer.Result.Events {
		write := Write{Revision: event.Current.Revision, Key: string(event.Current.Key), Value: event.Current.Value}
		if event.Type == "DELETE" {
			write.Deleted, write.Value = true, event.Previous.Value
		}
		writes = append(writes, write)
	}
	return writes, nil
}

// Close ends the watch.
func (w *Writes) Close() { _ = w.body.Close() }
