name: acme
pools:
  - name: linux
    max: 20
    provider:
      github: {url: "https://github.com/acme", tokenEnv: GITHUB_TOKEN}
    backend:
      kubernetes:
        podTemplate: {spec: {serviceAccountName: jobs}}
        kubeMode:
          jobPodTemplate:
            spec:
              containers: [{name: $job, resources: {limits: {memory: 4Gi}}}]
