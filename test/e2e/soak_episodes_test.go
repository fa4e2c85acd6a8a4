package e2e

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
)

// soakScripts are the rarer things that befall a cluster. Each takes several steps, and then undoes whatever would
// rightly keep the cluster from coming to rest.
var soakScripts = map[string]func(soakEpisode, context.Context){
	"shortage": soakEpisode.failLaunches,
	"notready": soakEpisode.failNode,
	"loss":     soakEpisode.deleteNode,
	"expiry":   soakEpisode.expireNode,
	"roll":     soakEpisode.rollDaemonSet,
	"spread":   soakEpisode.scaleConstrained,
	"filler":   soakEpisode.scaleFillers,
	"pdb":      soakEpisode.tightenPDB,
	"freeze":   soakEpisode.scheduleBudget,
	"reapply":  soakEpisode.reapplyAny,
	"teardown": soakEpisode.deletePool,
	"deadline": soakEpisode.outlastDeadline,
	"pipeline": soakEpisode.runPipeline,
	"gang":     soakEpisode.growClosedGroup,
	"remove":   soakEpisode.removeByName,
	"replace":  soakEpisode.requestAny,
	"surge":    soakEpisode.upsetSurges,
	"brake":    soakEpisode.brake,
}

// soakLongScripts take minutes to get to their point, so only a thorough soak has them.
var soakLongScripts = map[string]func(soakEpisode, context.Context){
	"stall":   soakEpisode.stallDrain,
	"pause":   soakEpisode.pauseRollouts,
	"rate":    soakEpisode.limitRate,
	"window":  soakEpisode.shutWindows,
	soakVault: func(e soakEpisode, ctx context.Context) { e.maintain(ctx, soakVault) },
	soakStore: func(e soakEpisode, ctx context.Context) { e.maintain(ctx, soakStore) },
}

// A soakEpisode is one run of a script.
type soakEpisode struct {
	soakClient
	cloud *soakCloud
	// name is unique, and so can name the objects that the episode creates.
	name   string
	random *rand.Rand
	// playing ends when the soak begins to settle. From then on an episode skips its pauses.
	playing context.Context
}

// pause is a user taking their time.
func (e soakEpisode) pause(length time.Duration) { e.awaitUpTo(length, func() bool { return false }) }

// awaitUpTo is for what need not happen, such as the closing of a node while others use up the budget.
func (e soakEpisode) awaitUpTo(limit time.Duration, done func() bool) bool {
	return wait.PollUntilContextTimeout(e.playing, time.Second, limit, true, func(context.Context) (bool, error) { return done(), nil }) == nil
}

// await is for what must happen. If it does not, the soak does not come to rest, and names the episode.
func (e soakEpisode) await(ctx context.Context, done func() bool) {
	_ = wait.PollUntilContextCancel(ctx, time.Second, true, func(context.Context) (bool, error) { return done(), nil })
}

// deleteFor deletes an object, pauses, and returns once its name can be used again. While the watch of Kubernetes'
// garbage collector is down after an outage, it would take a namesake for an edit, and keep the old one's dependents for ever.
func (e soakEpisode) deleteFor(ctx context.Context, object client.Object, pause time.Duration) {
	Expect(e.get(ctx, object)).To(BeTrue())
	dependent := &corev1.ConfigMap{ObjectMeta: soakInDefault(e.name)}
	Expect(controllerutil.SetOwnerReference(object, dependent, e.kube.Scheme())).To(Succeed())
	e.create(ctx, dependent)
	e.delete(ctx, object)
	e.pause(pause)
	e.await(ctx, func() bool { return !e.get(ctx, dependent) })
}

// soakEpisodes starts every script once a round, in a random order. They run side by side, and through the faults.
type soakEpisodes struct {
	scripts  map[string]func(soakEpisode, context.Context)
	template soakEpisode
	stop     context.CancelFunc
	// deck has the rest of this round. An empty name is a turn without an episode.
	deck []string

	mu      sync.Mutex
	dealt   map[string]int
	running sets.Set[string]
	all     sync.WaitGroup
}

func newSoakEpisodes(ctx context.Context, c soakClient, cloud *soakCloud, seed int64, length time.Duration) *soakEpisodes {
	playing, stop := context.WithCancel(ctx)
	e := &soakEpisodes{
		scripts:  maps.Clone(soakScripts),
		template: soakEpisode{soakClient: c, cloud: cloud, random: rand.New(rand.NewPCG(uint64(seed), 2)), playing: playing},
		stop:     stop, dealt: map[string]int{}, running: sets.New[string](),
	}
	if length >= thoroughSoak {
		maps.Copy(e.scripts, soakLongScripts)
	}
	DeferCleanup(e.all.Wait)
	return e
}

func (e *soakEpisodes) step(ctx context.Context) {
	random := e.template.random
	if len(e.deck) == 0 {
		e.deck = slices.Sorted(maps.Keys(e.scripts))
		random.Shuffle(len(e.deck), func(i, j int) { e.deck[i], e.deck[j] = e.deck[j], e.deck[i] })
		// Consolidation gets its turn only in a lull.
		e.deck = append(e.deck, make([]string, 2*len(e.deck))...)
	}
	script, episode := e.deck[0], e.template
	e.deck, episode.random = e.deck[1:], rand.New(rand.NewPCG(random.Uint64(), 0))
	e.mu.Lock()
	defer e.mu.Unlock()
	if script == "" || e.running.Has(script) {
		return
	}
	e.running.Insert(script)
	e.dealt[script]++
	episode.name = fmt.Sprint(script, "-", e.dealt[script])
	e.all.Go(func() {
		defer GinkgoRecover()
		e.scripts[script](episode, ctx)
		e.mu.Lock()
		defer e.mu.Unlock()
		e.running.Delete(script)
	})
}

// lull leaves only the scripts that need drift to get its turn.
func (e *soakEpisodes) lull() {
	e.scripts, e.deck = lo.PickByKeys(e.scripts, []string{"deadline", soakVault, soakStore}), nil
	e.scripts["turns"] = soakEpisode.rollInTurns
}

func (e *soakEpisodes) allDealt() bool { return len(e.dealt) == len(e.scripts) }

func (e *soakEpisodes) unfinished() []string {
	e.mu.Lock()
	defer e.mu.Unlock()
	return sets.List(e.running)
}
