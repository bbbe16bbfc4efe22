apiVersion: actions.summerwind.dev/v1alpha1
kind: HorizontalRunnerAutoscaler
metadata: {name: general, namespace: ci}
spec:
  scaleTargetRef: {name: general}
  minReplicas: 1
  maxReplicas: 8
  scaleDownDelaySecondsAfterScaleOut: 300
  metrics: [{type: TotalNumberOfQueuedAndInProgressWorkflowRuns, repositoryNames: [app]}]
---
apiVersion: actions.summerwind.dev/v1alpha1
kind: RunnerDeployment
metadata: {name: general, namespace: ci}
spec:
  template:
    spec:
      organization: acme
      labels: [Linux, big]
      image: summerwind/actions-runner:latest
      dockerMTU: 1400
      dockerdContainerResources: {requests: {cpu: 2}}
      resources: {limits: {memory: 2Gi}}
      tolerations: [{key: ci, operator: Exists}]
      workDir: /work
