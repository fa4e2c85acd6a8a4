package removal

import (
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"
)

// ReplicasRead says how many replicas the workloads ask for that a turn was missing pods of, by their UID. One that has been
// deleted asks for none.
type ReplicasRead struct {
	Replicas map[types.UID]int
	// Refusal is the API server's answer, if it has refused a read.
	Refusal string
}

func (r ReplicasRead) applyTo(l *Ledger, _ time.Time) {
	l.replicas = ReplicasRead{Replicas: lo.Assign(l.replicas.Replicas, r.Replicas), Refusal: r.Refusal}
}
