package compare

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"

	"github.com/karpenter-scaledown/scaledown/internal/sim/usage"
)

const resultVersion = 1

// Result is a finished comparison. Its JSON is stored by users, so fields are only ever added.
type Result struct {
	Version     int    `json:"version"`
	Scenario    string `json:"scenario"`
	Description string `json:"description,omitempty"`
	Seed        uint64 `json:"seed"`
	CoreVersion string `json:"coreVersion"`
	// Seconds is how long both sides were measured.
	Seconds float64 `json:"seconds"`
	Stock   Outcome `json:"stock"`
	// Scaledown is the side of the extension, or of stock with the companion.
	Scaledown Outcome `json:"scaledown"`
	// MostAllocated is nil unless there was a third side, of stock under that scoring of the scheduler's.
	MostAllocated *Outcome `json:"mostAllocated,omitempty"`
}

// Outcome is how one side did.
type Outcome struct {
	Flags      []string    `json:"flags,omitempty"`
	Remarks    []string    `json:"remarks,omitempty"`
	Unmet      []string    `json:"unmet,omitempty"`
	Controller usage.Usage `json:"controller"`
	// Companion is nil on a side without one.
	Companion *Companion `json:"companion,omitempty"`
	Figures
}

// Companion is how the companion ran, and what it used besides what the controller did.
type Companion struct {
	Flags []string `json:"flags,omitempty"`
	usage.Usage
}

func (r Result) ourName() sideName { return ourName(r.Scaledown.Companion != nil) }

// Figures are what the cluster showed. docs/comparing.md defines each.
type Figures struct {
	NodeHours                  float64      `json:"nodeHours"`
	FloorNodeHours             float64      `json:"floorNodeHours"`
	Cost                       float64      `json:"cost"`
	NodesLaunched              int          `json:"nodesLaunched"`
	NodesRemoved               int          `json:"nodesRemoved"`
	NodesAtEnd                 int          `json:"nodesAtEnd"`
	MostInFlight               int          `json:"mostInFlight"`
	JobsLost                   int          `json:"jobsLost"`
	Evictions                  int          `json:"evictions"`
	RestartsPerPod             float64      `json:"restartsPerPod"`
	SecondsWithoutReadyReplica float64      `json:"secondsWithoutReadyReplica"`
	PodWait                    Wait         `json:"podWait"`
	PodWaitByPhase             map[int]Wait `json:"podWaitByPhase,omitempty"`
	SettleSeconds              float64      `json:"settleSeconds"`
	Samples                    []Sample     `json:"samples"`
}

// Wait is the time from a pod's creation until it runs.
type Wait struct {
	Pods       int     `json:"pods"`
	P50Seconds float64 `json:"p50Seconds"`
	P99Seconds float64 `json:"p99Seconds"`
}

// Sample is the cluster at one moment.
type Sample struct {
	Seconds    float64 `json:"seconds"`
	Nodes      int     `json:"nodes"`
	DemandCPU  float64 `json:"demandCPU"`
	FloorNodes int     `json:"floorNodes"`
}

// WriteJSON writes the whole result.
func (r Result) WriteJSON(out io.Writer) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(r)
}

// Save writes one form of a result to a file. An empty path means that it is not wanted.
func Save(path string, write func(io.Writer) error) error {
	if path == "" {
		return nil
	}
	var content bytes.Buffer
	if err := write(&content); err != nil {
		return fmt.Errorf("writing %s, %w", path, err)
	}
	return os.WriteFile(path, content.Bytes(), 0o644)
}
