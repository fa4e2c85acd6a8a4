package why

import (
	"fmt"
	"strings"

	"github.com/samber/lo"

	"github.com/karpenter-scaledown/scaledown/internal/plugin/cluster"
)

const stockCaveat = "Neither the extension nor the companion has a Lease, so this is stock Karpenter. The extension's keys have no effect " +
	"there, and these cannot be known: how long a node has been held, the simulation's verdict, nominations, capacity buffers and pending repairs."

// companion is the companion's version and powers. It is a type of its own because the plugin's JSON has every field.
type companion struct {
	Version      string `json:"version"`
	OnCompletion bool   `json:"onCompletion"`
	Floors       bool   `json:"floors"`
}

// addStock says what runs in place of the extension, and what therefore cannot be known.
func (a *Result) addStock(p cluster.Provider) {
	a.Stock = true
	caveat := stockCaveat
	if c := p.Controller.Companion(); c != nil {
		a.Companion = &companion{Version: c.Version, OnCompletion: c.OnCompletion, Floors: c.Floors}
		caveat = a.Companion.caveat(p.Keys.HonorAutoscaler)
	}
	a.caveats = lo.Union(a.caveats, []string{caveat})
}

func (c *companion) caveat(honorsAutoscaler bool) string {
	powers := "It only explains and pauses, so the extension's keys have no effect"
	flags := lo.Compact([]string{
		lo.Ternary(c.OnCompletion, "--on-completion", ""), lo.Ternary(c.Floors, "--floors", ""),
		lo.Ternary(honorsAutoscaler, "--honor-cluster-autoscaler-annotations", ""),
	})
	if len(flags) > 0 {
		powers = fmt.Sprintf("It has %s, and the extension's other keys have no effect", strings.Join(flags, " and "))
	}
	return fmt.Sprintf("This is stock Karpenter with the companion %s. %s. These cannot be known from outside Karpenter: "+
		"the simulation's verdict, nominations, capacity buffers and pending repairs.", c.Version, powers)
}
