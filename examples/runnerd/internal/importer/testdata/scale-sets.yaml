USER-SUPPLIED VALUES:
githubConfigUrl: https://github.com/acme
githubConfigSecret: hub
runnerScaleSetName: build
runnerGroup: private
minRunners: 2
maxRunners: 20
containerMode: {type: dind}
proxy:
  https: {url: "http://proxy.example:3128", credentialSecretRef: proxy}
  noProxy: [.svc]
githubServerTLS:
  certificateFrom: {configMapKeyRef: {name: trust, key: ca.crt}}
listenerTemplate: {spec: {nodeSelector: {role: system}}}
template:
  spec:
    nodeSelector: {disk: ssd}
    containers:
      - name: runner
        image: registry.example/runner:3
        command: [/home/runner/run.sh]
        env:
          - {name: NPM_TOKEN, value: hunter2-npm}
          - {name: MIRROR, value: "https://ci:hunter2-url@mirror.example"}
          - {name: COLOR, value: "no"}
        resources: {requests: {cpu: 1, memory: 1Gi}, limits: {memory: 4Gi}}
        volumeMounts: [{name: work, mountPath: /home/runner/_work}, {name: dind-sock, mountPath: /var/run}]
    volumes: [{name: work, emptyDir: {medium: Memory}}]
---
githubConfigUrl: https://github.com/acme/app
githubConfigSecret: {github_app_id: "1", github_app_private_key: hunter2-key}
containerMode:
  type: kubernetes
  kubernetesModeWorkVolumeClaim: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 2Gi}}}
---
apiVersion: v1
kind: List
items:
  - apiVersion: actions.github.com/v1alpha1
    kind: AutoscalingRunnerSet
    metadata: {name: small, namespace: arc-runners, uid: "1", labels: {team: web}}
    spec:
      githubConfigUrl: https://github.com/acme
      githubConfigSecret: hub
      maxRunners: 0
      template:
        spec:
          restartPolicy: Never
          serviceAccountName: small-gha-rs-no-permission
          containers: [{name: runner, image: "ghcr.io/actions/actions-runner:latest", command: [/home/runner/run.sh], resources: {}}]
    status: {currentRunners: 0}
  - {apiVersion: v1, kind: Secret, metadata: {name: hub}, stringData: {github_token: hunter2-token}}
