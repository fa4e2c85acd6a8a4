# KWOK picks at random among the stages that match, so these selectors exclude one another.
# It also restarts a delay whenever the pod changes, so each delay is given as a point in time.
# Timestamps drop their fraction; one second is added so that no delay ends early.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata:
  name: pod-run
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - jq:
          key: >-
            .metadata.deletionTimestamp == null
            and (.status.phase == "Pending" or (.status.phase == "Running" and (
            (any(.status.conditions[]?; .type == "Ready" and .status == "True")
            == (.metadata.labels["kwok.x-k8s.io/stage"] != "unhealthy")) | not)))
          operator: In
          values: ["true"]
  # A pod with a start time passes twice: at once to run, and after this delay to become ready.
  delay:
    durationFrom:
      jq:
        expression: >-
          ([.metadata.annotations["sim.karpenter.sh/start-time"] // "" | select(test("^([0-9]+([.][0-9]+)?(ms|s|m|h))+$"))
          | scan("([0-9.]+)(ms|s|m|h)")
          | (.[0] | tonumber) * {"ms": 0.001, "s": 1, "m": 60, "h": 3600}[.[1]]] | add // 0) as $seconds
          | if $seconds == 0 or .status.phase == "Pending" or .metadata.labels["kwok.x-k8s.io/stage"] == "unhealthy" then "0s"
          else (.status.startTime | fromdate) + ($seconds | ceil) + 1 | todate end
  steps:
    - patch:
        type: strategic
        subresource: status
        root: status
        template: |
          {{ $starting := and (eq .status.phase "Pending") (ne (dig "metadata" "annotations" "sim.karpenter.sh/start-time" "" .) "") }}
          {{ $ready := and (not $starting) (ne (dig "metadata" "labels" "kwok.x-k8s.io/stage" "" .) "unhealthy") }}
          {{ $since := or .status.startTime Now }}
          phase: Running
          startTime: {{ $since | Quote }}
          {{ if not .status.podIP }}
          {{ $address := PodIP }}
          podIP: {{ $address | Quote }}
          podIPs: [{ip: {{ $address | Quote }}}]
          {{ end }}
          conditions:
            - {type: Initialized, status: "True", lastTransitionTime: {{ $since | Quote }}}
            {{ range list "ContainersReady" "Ready" }}
            - {type: {{ . }}, status: "{{ if $ready }}True{{ else }}False{{ end }}", lastTransitionTime: {{ Now | Quote }}}
            {{ end }}
          containerStatuses:
            {{ range .spec.containers }}
            - name: {{ .name | Quote }}
              image: {{ .image | Quote }}
              ready: {{ $ready }}
              started: true
              state:
                running: {startedAt: {{ $since | Quote }}}
            {{ end }}
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata:
  name: pod-finish
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - jq:
          key: >-
            .metadata.deletionTimestamp == null and .status.phase == "Running"
            and (any(.status.conditions[]?; .type == "Ready" and .status == "True")
            == (.metadata.labels["kwok.x-k8s.io/stage"] != "unhealthy"))
            and (.metadata.annotations["sim.karpenter.sh/run-time"] // "" | test("^(0|([0-9]+([.][0-9]+)?(ms|s|m|h))+)$"))
          operator: In
          values: ["true"]
  delay:
    durationFrom:
      jq:
        expression: >-
          ([.metadata.annotations["sim.karpenter.sh/run-time"] // "" | scan("([0-9.]+)(ms|s|m|h)")
          | (.[0] | tonumber) * {"ms": 0.001, "s": 1, "m": 60, "h": 3600}[.[1]]] | add // 0) as $seconds
          | if $seconds == 0 then "0s" else (.status.startTime | fromdate) + ($seconds | ceil) + 1 | todate end
  steps:
    - patch:
        type: strategic
        subresource: status
        root: status
        template: |
          phase: Succeeded
          conditions:
            {{ range list "ContainersReady" "Ready" }}
            - {type: {{ . }}, status: "False", reason: PodCompleted, lastTransitionTime: {{ Now | Quote }}}
            {{ end }}
          containerStatuses:
            {{ range .spec.containers }}
            - name: {{ .name | Quote }}
              image: {{ .image | Quote }}
              ready: false
              started: false
              state:
                terminated:
                  exitCode: 0
                  reason: Completed
                  startedAt: {{ or $.status.startTime Now | Quote }}
                  finishedAt: {{ Now | Quote }}
            {{ end }}
---
# Does nothing but displace a waiting pod-finish when the run time is taken away.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata:
  name: pod-keep-running
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - jq:
          key: >-
            .metadata.deletionTimestamp == null and .status.phase == "Running"
            and (any(.status.conditions[]?; .type == "Ready" and .status == "True")
            == (.metadata.labels["kwok.x-k8s.io/stage"] != "unhealthy"))
            and ((.metadata.annotations["sim.karpenter.sh/run-time"] // "" | test("^(0|([0-9]+([.][0-9]+)?(ms|s|m|h))+)$")) | not)
          operator: In
          values: ["true"]
  steps: []
---
# As under a kubelet, a deleted pod fails before it goes. That is what the Job controller counts.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata:
  name: pod-stop
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - jq:
          key: >-
            .metadata.deletionTimestamp != null and .status.phase != "Succeeded" and .status.phase != "Failed"
          operator: In
          values: ["true"]
  delay:
    durationFrom:
      jq:
        expression: >-
          ([.metadata.annotations["pod-delete.stage.kwok.x-k8s.io/delay"] // "" | scan("([0-9.]+)(ms|s|m|h)")
          | (.[0] | tonumber) * {"ms": 0.001, "s": 1, "m": 60, "h": 3600}[.[1]]] | add // 0) as $seconds
          | (.metadata.deletionGracePeriodSeconds // 0) as $grace
          | if $seconds == 0 or $grace == 0 then "0s"
          else (.metadata.deletionTimestamp | fromdate) - $grace + ($seconds | ceil) + 1 | todate end
  steps:
    - patch:
        type: strategic
        subresource: status
        root: status
        template: |
          phase: Failed
          conditions:
            {{ range list "ContainersReady" "Ready" }}
            - {type: {{ . }}, status: "False", reason: PodFailed, lastTransitionTime: {{ Now | Quote }}}
            {{ end }}
          containerStatuses:
            {{ range .spec.containers }}
            - name: {{ .name | Quote }}
              image: {{ .image | Quote }}
              ready: false
              started: false
              state:
                terminated:
                  exitCode: 143
                  reason: Error
                  startedAt: {{ or $.status.startTime Now | Quote }}
                  finishedAt: {{ Now | Quote }}
            {{ end }}
---
# Finalizers are left to their owners.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata:
  name: pod-remove
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - jq:
          key: >-
            (.metadata.deletionGracePeriodSeconds // 0) > 0 and (.status.phase == "Succeeded" or .status.phase == "Failed")
          operator: In
          values: ["true"]
  steps:
    - delete: true
