package compare

import (
	"math"
	"slices"
	"time"

	"github.com/samber/lo"
)

// sampleInterval is the resolution of the floor and of the chart.
const sampleInterval = time.Second

// measure works out a side's figures for a window.
func (t timeline) measure(window span) Figures {
	f := Figures{
		JobsLost:       lo.CountBy(t.jobFailures, window.contains),
		NodesAtEnd:     t.sample(window.to).Nodes,
		MostInFlight:   t.mostInFlight(window),
		PodWaitByPhase: map[int]Wait{},
	}
	f.SecondsWithoutReadyReplica = lo.SumBy(t.outages, func(s span) time.Duration { return s.overlap(window) }).Seconds()
	settled := window.from
	for _, n := range t.nodes {
		hours := n.overlap(window).Hours()
		f.NodeHours += hours
		f.Cost += hours * n.hourlyPrice
		if window.contains(n.from) {
			f.NodesLaunched++
			settled = lo.Latest(settled, n.from)
		}
		if window.contains(n.to) {
			f.NodesRemoved++
			settled = lo.Latest(settled, n.to)
		}
	}
	f.SettleSeconds = settled.Sub(window.from).Seconds()

	for at := window.from; at.Before(window.to); at = at.Add(sampleInterval) {
		s := t.sample(at)
		s.Seconds = at.Sub(window.from).Seconds()
		f.Samples = append(f.Samples, s)
		f.FloorNodeHours += float64(s.FloorNodes) * min(sampleInterval, window.to.Sub(at)).Hours()
	}

	pods := lo.Filter(t.pods, func(p podLife, _ int) bool { return p.overlap(window) > 0 })
	evicted := lo.Filter(pods, func(p podLife, _ int) bool { return window.contains(p.evicted) })
	f.Evictions = len(evicted)
	// A pod and its replacements count as one.
	if distinct := len(pods) - lo.CountBy(evicted, func(p podLife) bool { return p.replaceable }); f.Evictions > 0 {
		f.RestartsPerPod = float64(f.Evictions) / float64(max(1, distinct))
	}

	arrived := lo.Filter(pods, func(p podLife, _ int) bool { return window.contains(p.from) })
	f.PodWait = wait(arrived, window)
	for phase, pods := range lo.GroupBy(arrived, func(p podLife) int { return p.phase }) {
		if phase > 0 {
			f.PodWaitByPhase[phase] = wait(pods, window)
		}
	}
	return f
}

// mostInFlight looks at each moment at which the number rose, so that it misses no peak between two samples.
func (t timeline) mostInFlight(window span) int {
	flights := lo.Filter(lo.FlatMap(t.nodes, func(n nodeLife, _ int) []span { return n.inFlight }), func(s span, _ int) bool { return s.overlap(window) > 0 })
	return lo.Max(lo.Map(flights, func(begun span, _ int) int {
		return lo.CountBy(flights, func(s span) bool { return s.contains(begun.from) })
	}))
}

// sample returns the state at one moment. Its floor packs CPU perfectly onto the largest node of the run.
func (t timeline) sample(at time.Time) Sample {
	var (
		s               Sample
		demand, largest int64
	)
	for _, n := range t.nodes {
		largest = max(largest, n.milliCPU)
		if n.contains(at) {
			s.Nodes++
		}
	}
	for _, p := range t.pods {
		if p.running().contains(at) {
			demand += p.milliCPU
		}
	}
	s.DemandCPU = float64(demand) / 1000
	if largest > 0 {
		s.FloorNodes = int((demand + largest - 1) / largest)
	}
	return s
}

// wait counts a pod that never started for as long as it waited, so that starving pods cannot improve the figure.
func wait(pods []podLife, window span) Wait {
	waits := lo.Map(pods, func(p podLife, _ int) time.Duration {
		return span{from: p.from, to: lo.CoalesceOrEmpty(p.started, p.to)}.overlap(window)
	})
	slices.Sort(waits)
	return Wait{Pods: len(waits), P50Seconds: percentile(waits, 50).Seconds(), P99Seconds: percentile(waits, 99).Seconds()}
}

// percentile takes the nearest rank.
func percentile(sorted []time.Duration, percent int) time.Duration {
	if len(sorted) == 0 {
		return 0
	}
	return sorted[int(math.Ceil(float64(percent*len(sorted))/100))-1]
}
