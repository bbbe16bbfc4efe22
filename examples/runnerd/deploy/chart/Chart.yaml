apiVersion: v2
name: runnerd
description: Pools of self-hosted runners for GitHub Actions, HCP Terraform and Scalr
home: https://github.com/runnerkit/runnerkit
kubeVersion: ">=1.29.0-0"
# A release sets both from its tag.
version: 0.1.0
appVersion: latest
