package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd/api"
)

func TestAKubeconfigMayUseOIDC(t *testing.T) {
	provider := &api.AuthProviderConfig{Name: "oidc", Config: map[string]string{"idp-issuer-url": "https://issuer.test", "client-id": "runnerd"}}
	_, err := rest.GetAuthProvider("https://cluster.test", provider, nil)
	assert.NoError(t, err)
}
