package scenario

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/samber/lo"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/words"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

const (
	// PhaseLabelKey is on the pod of each seeded job. Phases are numbered from 1 through the whole scenario.
	PhaseLabelKey = "sim.karpenter.sh/phase"

	runTimeAnnotationKey = "sim.karpenter.sh/run-time"
)

// job is one arrival.
type job struct {
	// arrival counts from the start of the step.
	arrival, duration time.Duration
	cpu               resource.Quantity
	// phase is 0 for a job from a trace.
	phase int
}

// arrivalPhase is a stretch of time in which jobs arrive independently, at one mean rate.
type arrivalPhase struct {
	number    int
	length    time.Duration
	perMinute int
	durations durations
	cpu       resource.Quantity
}

// jobsAction submits on-completion Jobs, from a trace or from phases, and ends with the last arrival.
type jobsAction struct {
	pool   string
	trace  []job
	phases []arrivalPhase
}

// arrivals returns the jobs in order. Each phase has a stream of its own, so editing one leaves the others' draws alone.
func (a jobsAction) arrivals(seed uint64) []job {
	jobs := a.trace
	var start time.Duration
	for _, p := range a.phases {
		random := rand.New(rand.NewPCG(seed, uint64(p.number)))
		gap := func() time.Duration {
			return time.Duration(random.ExpFloat64() * float64(time.Minute) / float64(p.perMinute))
		}
		for at := gap(); at < p.length; at += gap() {
			jobs = append(jobs, job{arrival: start + at, duration: p.durations.draw(random), cpu: p.cpu, phase: p.number})
		}
		start += p.length
	}
	return jobs
}

func (a jobsAction) describe(picks) string {
	if len(a.phases) == 0 {
		return "submit a trace of " + words.Count(len(a.trace), "job") + inPool(a.pool)
	}
	length := lo.SumBy(a.phases, func(p arrivalPhase) time.Duration { return p.length })
	return "submit jobs for " + length.String() + inPool(a.pool)
}

func (a jobsAction) play(ctx context.Context, r *runner) error {
	start := time.Now()
	for _, j := range a.arrivals(r.seed) {
		if err := r.poll(ctx, time.Until(start.Add(j.arrival)), func() bool { return false }); err != nil {
			return err
		}
		r.submitted++
		object := j.object(fmt.Sprintf("sim-job-%d", r.submitted), a.pool, r.side.Stock)
		if err := r.client.Create(ctx, object); err != nil {
			return fmt.Errorf("creating Job %s, %w", object.Name, err)
		}
	}
	return nil
}

func (j job) object(name, pool string, stock bool) *batchv1.Job {
	pod := corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{runTimeAnnotationKey: j.duration.Round(time.Millisecond).String()}},
		Spec: corev1.PodSpec{
			RestartPolicy: corev1.RestartPolicyNever,
			Containers: []corev1.Container{{
				Name: "job", Image: "job",
				Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: j.cpu}},
			}},
		},
	}
	if stock {
		pod.Annotations[v1.DoNotDisruptAnnotationKey] = "true"
	} else {
		pod.Annotations[apis.SafeToEvictAnnotationKey] = apis.OnCompletion
	}
	if j.phase > 0 {
		pod.Labels = map[string]string{PhaseLabelKey: strconv.Itoa(j.phase)}
	}
	if pool != "" {
		pod.Spec.NodeSelector = map[string]string{v1.NodePoolLabelKey: pool}
	}
	return &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: metav1.NamespaceDefault},
		// Without retries, a job that loses its pod shows as lost.
		Spec: batchv1.JobSpec{BackoffLimit: new(int32(0)), Template: pod},
	}
}
