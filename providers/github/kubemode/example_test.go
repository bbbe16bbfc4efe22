package kubemode_test

import (
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"

	"github.com/runnerkit/runnerkit/providers/github/kubemode"
	"github.com/runnerkit/runnerkit/runner/backends/kubernetes"
)

func ExampleNew() {
	backend, err := kubemode.New(kubemode.Config{
		Backend: kubernetes.Config{
			Namespace:   "ci",
			PodTemplate: corev1.PodTemplateSpec{Spec: corev1.PodSpec{ServiceAccountName: "runner"}},
		},
		WorkClaim: corev1.PersistentVolumeClaimSpec{StorageClassName: new("local-path")},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(backend.Describe().Location)
	// Output: namespace ci
}
