package order

import (
	"fmt"
	"strings"
)

// Explain says why a node goes while the next one in the order stays. Next is nil where none stays.
func (m Method) Explain(pick Pick, next *Pick) string {
	if next == nil {
		return describe(pick)
	}
	if pick.Rank.Class != next.Rank.Class {
		return fmt.Sprintf("%s; goes before %s (%s)", describe(pick), next.Claim.Name, describe(*next))
	}
	var merit string
	switch {
	case pick.Rank.Closed != next.Rank.Closed:
		merit = "already " + string(pick.WaitState())
	case pick.Rank.Drifted != next.Rank.Drifted:
		merit = "drifted"
	case pick.Rank.HasTurn != next.Rank.HasTurn:
		merit = "its domain is being replaced"
	case pick.Rank.Requested != next.Rank.Requested:
		merit = "requested"
	case pick.Rank.Measure != next.Rank.Measure:
		merit = m.Merit
	case pick.zoneSize > 0 && pick.Zone != next.Zone:
		merit = fmt.Sprintf("zone %s has the most nodes, %d", pick.Zone, pick.zoneSize)
	case pick.Claim.CreationTimestamp.After(next.Claim.CreationTimestamp.Time):
		merit = "newer"
	default:
		merit = "first by name"
	}
	return fmt.Sprintf("%s; goes before %s (%s)", describe(pick), next.Claim.Name, merit)
}

func describe(pick Pick) string {
	var facts []string
	if pick.Rank.Protected {
		facts = append(facts, "protected")
	}
	if pick.Rank.Priority != 0 {
		facts = append(facts, fmt.Sprintf("priority %d", pick.Rank.Priority))
	}
	switch {
	case pick.Rank.LastFor != nil:
		facts = append(facts, fmt.Sprintf("%s: last node for the volume of %s/%s", pick.Rank.Tier, pick.Rank.LastFor.Namespace, pick.Rank.LastFor.Name))
	case pick.Rank.Tier != OutOfService:
		facts = append(facts, pick.Rank.Tier.String())
	case pick.Cordoned:
		facts = append(facts, "cordoned")
	default:
		facts = append(facts, "not ready")
	}
	return strings.Join(facts, ", ")
}
