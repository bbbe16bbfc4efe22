package main

// A kubeconfig may name this provider, as one for kubectl may.
import _ "k8s.io/client-go/plugin/pkg/client/auth/oidc"
