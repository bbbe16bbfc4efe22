package registration_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"time"

	"github.com/runnerkit/runnerkit/registration"
)

func ExampleSecret() {
	config := struct{ Token registration.Secret }{registration.NewSecret("hunter2")}
	text, _ := json.Marshal(config)
	fmt.Printf("%+v %s %s\n", config, text, config.Token.Reveal())
	// Output: {Token:[redacted]} {"Token":"[redacted]"} hunter2
}

func ExampleFromEnv() {
	_, err := registration.FromEnv("EXAMPLE_UNSET_TOKEN").Load(context.Background())
	fmt.Println(err)
	// Output: the environment variable EXAMPLE_UNSET_TOKEN is empty: put the credential there
}

func ExampleCache() {
	issued := 0
	cache := registration.NewCache(registration.FromFunc(func(context.Context) (registration.Credential, error) {
		issued++
		return registration.Credential{Secret: registration.NewSecret(fmt.Sprint("token-", issued)), ExpiresAt: time.Now().Add(time.Hour)}, nil
	}))
	use := func() registration.Secret {
		credential, err := cache.Get(context.Background())
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(credential.Secret.Reveal())
		return credential.Secret
	}

	use()
	cache.Reject(use()) // The service answered 401.
	use()
	// Output:
	// token-1
	// token-1
	// token-2
}
