package inventory

import (
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	nodeutils "sigs.k8s.io/karpenter/pkg/utils/node"
)

// stuckAfter is how long a pod must have been unable to end before it loses its protection.
const stuckAfter = 10 * time.Minute

// Proxies are the names that well-known proxies and agents give their containers. They serve a pod's work, do none of
// their own, and run until they are stopped. A log shipper is not among them, since it may still be sending results.
var Proxies = sets.New(
	"istio-proxy", "linkerd-proxy", "consul-dataplane", "kuma-sidecar", "envoy", "daprd",
	"cloud-sql-proxy", "cloudsql-proxy", "alloydb-auth-proxy", "vault-agent", "otc-container", "jaeger-agent", "xray-daemon",
)

// startFailures are the kubelet's reasons for a container that it has failed to pull or create.
var startFailures = sets.New("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "ImageInspectError",
	"RegistryUnavailable", "SignatureValidationFailed", "CreateContainerConfigError", "CreateContainerError")

// Stuck is about a pod that cannot end as things are. The zero value is for one that can.
type Stuck struct {
	Cause string
	// Deadline is when the pod loses its protection if nothing changes.
	Deadline time.Time
}

// StuckOn tells whether a pod is stuck on its node.
func StuckOn(pod *corev1.Pod, node *corev1.Node) Stuck {
	var stuck Stuck
	note := func(since time.Time, cause string) {
		if deadline := since.Add(stuckAfter); !since.IsZero() && !Passed(stuck.Deadline, deadline) {
			stuck = Stuck{Cause: cause, Deadline: deadline}
		}
	}
	if !works(pod) {
		note(failingSince(pod), "one of its containers cannot be pulled or created")
		note(workEndedAt(pod), "a proxy or an agent runs on after its work")
	}
	if ready := nodeutils.GetCondition(node, corev1.NodeReady); ready.Status != corev1.ConditionTrue {
		note(ready.LastTransitionTime.Time, "its node is NotReady")
	}
	return stuck
}

// works reports whether a container runs that may be doing the pod's work. A native sidecar does none.
func works(pod *corev1.Pod) bool {
	working := func(c corev1.ContainerStatus) bool { return c.State.Running != nil && !Proxies.Has(c.Name) }
	return slices.ContainsFunc(pod.Status.ContainerStatuses, working) ||
		slices.ContainsFunc(pod.Status.InitContainerStatuses, func(c corev1.ContainerStatus) bool {
			return working(c) && !slices.ContainsFunc(pod.Spec.InitContainers, func(spec corev1.Container) bool {
				return spec.Name == c.Name && lo.FromPtr(spec.RestartPolicy) == corev1.ContainerRestartPolicyAlways
			})
		})
}

// workEndedAt is when the last container that is no proxy ended. It is zero while one has not, and without a proxy.
func workEndedAt(pod *corev1.Pod) (ended time.Time) {
	proxied := false
	for _, c := range pod.Status.ContainerStatuses {
		switch {
		case Proxies.Has(c.Name):
			proxied = true
		case !hasEnded(pod, c):
			return time.Time{}
		default:
			ended = lo.Latest(ended, c.State.Terminated.FinishedAt.Time)
		}
	}
	return lo.Ternary(proxied, ended, time.Time{})
}

// hasEnded reports whether a container has stopped, and is not going to be restarted. One with restart rules might be.
func hasEnded(pod *corev1.Pod, c corev1.ContainerStatus) bool {
	policy, stop := pod.Spec.RestartPolicy, c.State.Terminated
	if spec, found := lo.Find(pod.Spec.Containers, func(spec corev1.Container) bool { return spec.Name == c.Name }); found && spec.RestartPolicy != nil {
		policy = lo.Ternary(len(spec.RestartPolicyRules) > 0, corev1.RestartPolicyAlways, corev1.RestartPolicy(*spec.RestartPolicy))
	}
	return stop != nil && (policy == corev1.RestartPolicyNever || policy == corev1.RestartPolicyOnFailure && stop.ExitCode == 0)
}

func cannotStart(c corev1.ContainerStatus) bool {
	return c.State.Waiting != nil && startFailures.Has(c.State.Waiting.Reason)
}

// failingSince is zero unless a container fails to start. A waiting container has no timestamp, so this is the last
// sign of progress: the pod's start, or a container's start or end.
func failingSince(pod *corev1.Pod) time.Time {
	containers := slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
	if !slices.ContainsFunc(containers, cannotStart) {
		return time.Time{}
	}
	since := lo.FromPtr(pod.Status.StartTime).Time
	for _, c := range containers {
		since = lo.Latest(since, lo.FromPtr(c.State.Running).StartedAt.Time,
			lo.FromPtr(c.State.Terminated).FinishedAt.Time, lo.FromPtr(c.LastTerminationState.Terminated).FinishedAt.Time)
	}
	return since
}

// Leftovers names the containers of a pod that may never end by itself, though it is not known to be stuck.
type Leftovers struct {
	// Running are those that are no known proxy, and that run although others have Ended or are Failing to start.
	Running, Ended, Failing []string
}

// LeftoversOf returns the zero value for a pod whose containers all run, or in which none works.
func LeftoversOf(pod *corev1.Pod) Leftovers {
	if !slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return c.State.Running == nil }) {
		return Leftovers{}
	}
	var l Leftovers
	for _, c := range pod.Status.ContainerStatuses {
		switch {
		case cannotStart(c):
			l.Failing = append(l.Failing, c.Name)
		case Proxies.Has(c.Name):
		case hasEnded(pod, c):
			l.Ended = append(l.Ended, c.Name)
		case c.State.Running != nil:
			l.Running = append(l.Running, c.Name)
		}
	}
	if len(l.Running) == 0 || len(l.Ended)+len(l.Failing) == 0 {
		return Leftovers{}
	}
	return l
}
