{{- $apiVersion := include "scaledown-companion.policyVersion" . }}
{{- if $apiVersion }}
{{- /* It picks pods as keys.Reader does, and writes what marks.Hold writes. test/integration holds it to both. */}}
apiVersion: {{ $apiVersion }}
kind: MutatingAdmissionPolicy
metadata:
  {{- include "scaledown-companion.metadata" . | nindent 2 }}
spec:
  # A pod that the policy fails on or passes over is created as it is, and the companion stamps it once it is bound.
  failurePolicy: Ignore
  # A webhook may replace the annotations after the first pass. A pod that was passed over gets no second one.
  reinvocationPolicy: IfNeeded
  # A new pod has no pool yet. So the policy is asked for each NodePool, and stamps a pod that one of them would protect.
  paramKind: {apiVersion: karpenter.sh/v1, kind: NodePool}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  matchConditions:
    # Under Karpenter's keys a typo counts as the value that protects most, so that it kills no job. A pool's key covers
    # only the pods that tolerate its taints. A pod's own key always counts, since a webhook may yet add the toleration.
    - name: protected
      expression: >-
        [{
          'own': object.metadata.?annotations[?'karpenter.sh/safe-to-evict'].orValue('true').trim().lowerAscii(),
          'autoscaler': object.metadata.?annotations[?'cluster-autoscaler.kubernetes.io/safe-to-evict'].orValue('').trim().lowerAscii(),
          'agent': object.metadata.?annotations[?'cluster-autoscaler.kubernetes.io/daemonset-pod'].orValue('').trim().lowerAscii(),
          'pool': params.metadata.?annotations[?'karpenter.sh/jobs-run-to-completion'].orValue('false').trim().lowerAscii()
        }].exists(key,
          !key.own.matches('^[+]?(true|false)$') || key.autoscaler.matches('^[+]?on-completion$')
          {{- if .Values.honorClusterAutoscalerAnnotations }}
          || [key.own, key.autoscaler].exists(value, value.matches('^[+]?false$')) && !key.agent.matches('^[+]?true$')
          {{- else }}
          || key.own.matches('^[+]?false$')
          {{- end }}
          || (!key.pool.matches('^[+]?false$')
          && object.metadata.?ownerReferences.orValue([]).exists(o, o.kind == 'Job' && o.apiVersion == 'batch/v1')
          || !key.pool.matches('^[+]?(true|false)$') && object.spec.restartPolicy in ['Never', 'OnFailure'])
          && params.spec.template.spec.?taints.orValue([]).all(taint, taint.effect == 'PreferNoSchedule'
          || object.spec.?tolerations.orValue([]).exists(toleration, toleration.?key.orValue('') in ['', string(taint.key)])))
    - name: no-daemon-or-mirror-pod
      expression: >-
        !object.metadata.?ownerReferences.orValue([]).exists(o, o.kind == 'DaemonSet' || o.kind == 'Node' && o.apiVersion == 'v1')
    # This spares the pods that plainly run elsewhere, whose stamps only a running companion would lift.
    - name: selects-no-other-pool
      expression: >-
        object.spec.?nodeSelector.orValue({}).all(label, object.spec.nodeSelector[label] == (label == 'karpenter.sh/nodepool'
        ? params.metadata.name : params.spec.template.?metadata.?labels[?label].orValue(object.spec.nodeSelector[label])))
    # The extension keeps this condition up to date on its pools. A policy has no clock by which to judge a Lease.
    - name: not-the-extensions-pool
      expression: >-
        !params.?status.?conditions.orValue([]).exists(c,
        c.type == 'ScaleDownController' && c.?observedGeneration.orValue(0) == params.metadata.generation)
    # The user's value, such as "30m", is recorded as JSON, for which CEL has no encoder. No duration needs an escape.
    - name: not-protected-yet
      expression: >-
        [object.metadata.?annotations[?'karpenter.sh/do-not-disrupt'].orValue('')]
        .all(value, value != 'true' && value.matches('^[0-9A-Za-z.+µμ -]*$'))
        && !(object.metadata.?annotations[?'karpenter.sh/do-not-disrupt'].hasValue()
        && object.metadata.?annotations[?'karpenter.sh/companion-hold'].hasValue())
    # Validation refuses a pod with over 256 KiB of annotations, whatever failurePolicy says. The stamp takes 60 bytes.
    - name: room-for-the-stamp
      expression: >-
        object.metadata.?annotations.orValue({}).map(key, size(bytes(key)) + size(bytes(object.metadata.annotations[key]))).sum()
        <= 256 * 1024 - 60
  mutations:
    # Every Karpenter reads "true". The companion then makes it a duration, where it knows that to be safe.
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          (has(object.metadata.annotations) ? [] : [JSONPatch{op: 'add', path: '/metadata/annotations', value: {}}]) + [
          JSONPatch{op: 'add', path: '/metadata/annotations/karpenter.sh~1do-not-disrupt', value: 'true'},
          JSONPatch{op: 'add', path: '/metadata/annotations/karpenter.sh~1companion-hold', value:
          object.metadata.?annotations[?'karpenter.sh/do-not-disrupt'].optMap(value, '{"replaced":"' + value + '"}').orValue('{}')}]
---
apiVersion: {{ $apiVersion }}
kind: MutatingAdmissionPolicyBinding
metadata:
  {{- include "scaledown-companion.metadata" . | nindent 2 }}
spec:
  policyName: {{ .Release.Name | quote }}
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
{{- end }}
