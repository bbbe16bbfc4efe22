package supervisor

import (
	"io"
	"os"
)

// Architecture returns what the program at path was built for, such as "arm64",
// if its header names one common machine. A script is not binary.
func Architecture(path string) (name string, binary bool) {
	file, err := os.Open(path)
	if err != nil {
		return "", false
	}
	defer file.Close()
	// The debug packages would parse far more, and be initialised too late.
	var header [20]byte
	_, _ = io.ReadFull(file, header[:])
	switch string(header[:4]) {
	case "\x7fELF":
		return map[string]string{
			"\x03\x00": "386", "\x3e\x00": "amd64", "\x28\x00": "arm", "\xb7\x00": "arm64",
			"\x15\x00": "ppc64le", "\xf3\x00": "riscv64", "\x00\x16": "s390x",
		}[string(header[18:20])], true
	case "\xcf\xfa\xed\xfe": // Mach-O
		return map[string]string{"\x07\x00\x00\x01": "amd64", "\x0c\x00\x00\x01": "arm64"}[string(header[4:8])], true
	case "\xca\xfe\xba\xbe": // Mach-O, for several machines
		return "", true
	default:
		return "", string(header[:2]) == "MZ" // Windows
	}
}
