package kubernetes_test

import (
	"fmt"
	"log"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/runnerkit/runnerkit/runner/backends/kubernetes"
)

func ExampleNew() {
	backend, err := kubernetes.New(kubernetes.Config{
		Namespace:   "ci",
		PodTemplate: corev1.PodTemplateSpec{Spec: corev1.PodSpec{NodeSelector: map[string]string{"disk": "ssd"}}},
	})
	if err != nil {
		log.Fatal(err)
	}
	// Give it to a pool, as runner.Pool.Backend.
	fmt.Println(backend.Describe().Location)
	// Output: namespace ci
}

func ExampleNewElector() {
	// Give the Elector to each Manager of one name, as runner.Config.Elector.
	_, err := kubernetes.NewElector(kubernetes.ElectorConfig{Namespace: "ci", LeaseDuration: time.Second})
	fmt.Println(err)
	// Output: LeaseDuration: is 1s: use from 2s to 24h, or zero for 15s
}
