// Standin is the one program that the end-to-end tests run. Its first argument
// names the role that it plays, and the role sees the rest as its own.
package main

import (
	"log"
	"os"
)

// roles is filled by the files of this package, one for each provider.
var roles = map[string]func(){}

func main() {
	if len(os.Args) < 2 || roles[os.Args[1]] == nil {
		log.Fatal("usage: standin ROLE [ARGUMENT...]")
	}
	os.Args = os.Args[1:]
	roles[os.Args[0]]()
}
