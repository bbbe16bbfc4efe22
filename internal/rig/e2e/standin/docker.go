package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"strings"
	"time"
)

// These roles take the place of Docker's daemon and client, with no privilege. The
// daemon does one thing: it says whether it sees a path.
func init() {
	roles["dockerd"] = func() { log.Fatal(serveDaemon()) }
	roles["docker"] = func() {
		host := flag.String("host", "", "the daemon's address")
		flag.Parse()
		if err := askDaemon(*host, "/"); err != nil {
			log.Fatal(err)
		}
	}
}

func serveDaemon() error {
	host := flag.String("host", "", "the address to listen on")
	group := flag.Int("group", 0, "the socket's group")
	flag.Parse()
	time.Sleep(time.Second) // Long enough for a runner that does not wait to come first.
	socket := strings.TrimPrefix(*host, "unix://")
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return err
	}
	if err := errors.Join(os.Chown(socket, 0, *group), os.Chmod(socket, 0o660)); err != nil {
		return err
	}
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		var path string
		_, _ = fmt.Fscanln(conn, &path)
		_, err = os.Stat(path)
		_, _ = fmt.Fprint(conn, err == nil)
		_ = conn.Close()
	}
}

func askDaemon(host, path string) error {
	conn, err := net.Dial("unix", strings.TrimPrefix(host, "unix://"))
	if err != nil {
		return err
	}
	defer conn.Close()
	_, _ = fmt.Fprintln(conn, path)
	if answer, _ := io.ReadAll(conn); string(answer) != "true" {
		return fmt.Errorf("the daemon does not see %s", path)
	}
	return nil
}
