package integration

import (
	"os"
	"path/filepath"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/karpenter-scaledown/scaledown/internal/sim/scenario"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var _ = Describe("kubectl scaledown trace", func() {
	var sh *shell
	var dir string
	start := time.Now().Add(-5 * time.Hour).UTC().Truncate(time.Second)
	read := func(name string) string { return string(lo.Must(os.ReadFile(filepath.Join(dir, name)))) }
	// failedJob ran that many pods, which have since been deleted.
	failedJob := func(name, cpu string, pods int32, after, length time.Duration, edits ...func(*batchv1.Job)) *batchv1.Job {
		GinkgoHelper()
		job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: name, Labels: map[string]string{"team": name}}}
		job.Spec.Parallelism, job.Spec.Template.Spec = &pods, Pod(RestartingNever, CPU(cpu)).Spec
		job.Spec.Template.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "SECRET", Value: "=cmd()"}}
		for _, edit := range edits {
			edit(job)
		}
		create(job)
		editStatus(job, func(job *batchv1.Job) {
			job.Status = batchv1.JobStatus{StartTime: new(metav1.NewTime(start.Add(after))), Failed: pods}
			for _, kind := range []batchv1.JobConditionType{batchv1.JobFailureTarget, batchv1.JobFailed} {
				job.Status.Conditions = append(job.Status.Conditions, batchv1.JobCondition{Type: kind, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(start.Add(after + length))})
			}
		})
		return job
	}
	BeforeEach(func() { sh, dir = newShell(), filepath.Join(GinkgoT().TempDir(), "new") })

	It("writes only times and sizes, sped up, in a scenario that can be played", func() {
		failedJob("secret-a", "2", 2, 0, time.Hour)
		failedJob("secret-b", "12500m", 1, 30*time.Minute, 90*time.Minute)
		failedJob("secret-c", "0", 1, 0, time.Hour)
		Expect(sh.out("trace --dir=" + dir)).To(And(ContainSubstring("speed-up of 12, their replay takes 10m0s"), ContainSubstring("Left out: 1 pod")))
		Expect(sh.sent()).To(HaveEach(HavePrefix("GET ")))
		Expect(read("trace.csv")).To(Equal("arrival,duration,cpu\n0,300,2\n0,300,2\n150,450,12.5\n"))
		Expect(read("scenario.yaml")).To(And(ContainSubstring("[c-8x-amd64-linux, c-16x-amd64-linux]"), Not(ContainSubstring("secret"))))
		Expect(scenario.Load(filepath.Join(dir, "scenario.yaml"))).Error().NotTo(HaveOccurred())

		Expect(sh.run("trace --dir=" + dir)).To(failWith(3, "trace.csv exists"))
		sh.out("trace --overwrite --speed-up=1 -l team=secret-b --dir=" + dir + " --since=" + start.Add(time.Hour).Format(time.RFC3339) + " --until=" + start.Add(100*time.Minute).Format(time.RFC3339))
		Expect(read("trace.csv")).To(Equal("arrival,duration,cpu\n0,2400,12.5\n"))
	})

	It("goes by a Job's pods while it has them all", func() {
		job, now := failedJob("a", "2", 1, 0, time.Hour), time.Now().Truncate(time.Second)
		pod := Pod(Named("a-0"), CPU("3"), Finished)
		pod.Labels[batchv1.JobNameLabel], pod.OwnerReferences = "a", []metav1.OwnerReference{*metav1.NewControllerRef(job, batchv1.SchemeGroupVersion.WithKind("Job"))}
		pod.Status.StartTime = new(metav1.NewTime(now.Add(time.Minute)))
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "main", State: corev1.ContainerState{
			Terminated: &corev1.ContainerStateTerminated{FinishedAt: metav1.NewTime(now.Add(100 * time.Second))},
		}}}
		create(pod)
		Expect(sh.out("trace -o json --dir=" + dir + " --until=" + now.Add(time.Hour).Format(time.RFC3339))).To(ContainSubstring(`"warnings": []`))
		Expect(read("trace.csv")).To(Equal("arrival,duration,cpu\n0,40,3\n"))
	})

	It("warns of each way in which the replay will differ from the cluster", func() {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "small"}}
		node.Status.Allocatable = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("8"), corev1.ResourceMemory: resource.MustParse("16Gi")}
		create(node)
		limited := func(limits corev1.ResourceList) func(*batchv1.Job) {
			return func(job *batchv1.Job) { job.Spec.Template.Spec.Containers[0].Resources.Limits = limits }
		}
		failedJob("plain", "2", 1, 0, time.Hour, limited(corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("4Gi")}))
		failedJob("odd", "2", 2, 0, time.Hour, func(job *batchv1.Job) { job.Spec.TTLSecondsAfterFinished = new(int32(60)) },
			limited(corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("5Gi"), "nvidia.com/gpu": resource.MustParse("1")}))

		Expect(sh.out("trace -o json -l team=odd --dir=" + dir)).To(And(
			ContainSubstring("will delete 1 Job"), ContainSubstring("for 2 rows the time is that of the whole Job"),
			ContainSubstring("devices of 2 pods"), ContainSubstring("memory before their CPUs"),
		))
		Expect(sh.out("trace -o json -l team=plain --overwrite --dir=" + dir)).NotTo(MatchRegexp("will delete|devices|memory"))
	})

	It("writes nothing for a window without Jobs", func() {
		failedJob("a", "2", 1, 0, time.Hour)
		Expect(sh.run("trace --since=1h --dir=" + dir)).To(failWith(4, "no Job ran in that window"))
		Expect(dir).NotTo(BeADirectory())
	})
})
