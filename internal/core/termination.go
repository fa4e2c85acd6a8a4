package core

import (
	"regexp"
	"time"
)

// EvictionRetryDelay is the longest that core's eviction queue waits before it tries a pod again.
const EvictionRetryDelay = 10 * time.Second

// AwaitedVolumes matches the AwaitingVolumeDetachment event of a Node. It names up to five VolumeAttachments, in the
// cache's order, and counts the others.
var AwaitedVolumes = regexp.MustCompile(`^Awaiting deletion of bound volumeattachments \((.+?)(?: and (\d+) other\(s\))?\)$`)

// How core's termination behaves:
//
//   - It takes the steps that decide/rules_drain.go lists, and dates them in the conditions Drained, VolumesDetached
//     and InstanceTerminating.
//   - It evicts, deletes and patches through the client that it was given, and retries a failure within a minute.
//   - It stops waiting for a Terminating pod one minute after the end of the pod's grace period.
//   - termination.Controller is built from nothing but what wiring.watchTermination gives it.
