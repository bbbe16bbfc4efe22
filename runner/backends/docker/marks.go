package docker

import (
	"encoding/json"
	"strconv"
	"strings"
	"time"

	"github.com/moby/moby/client"

	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/internal/containers"
)

// The stored format, version 1. Each container and volume of a runner NAME has
// the labels below, and one of these names:
//
//	NAME                  the runner's container
//	NAME.stopped-MILLIS   the same, once it was asked to stop, at that Unix time
//	NAME_PART             a setup container, a sidecar or a volume
//
// A cache volume is named PREFIXcache_VOLUME, and has only the first two labels.
const (
	labelFormat = "runnerkit.format"
	labelCache  = "runnerkit.cache"
	labelOwner  = "runnerkit.owner"
	labelRunner = "runnerkit.runner"
	labelRecord = "runnerkit.record"

	format   = "1"
	stopMark = ".stopped-"
	partMark = "_"

	// secretsFile is in each container that has secret files, and lists their text
	// in JSON. Logs are redacted from it, since a runner may change the files themselves.
	secretsFile = "/runnerkit/redact.json"
)

// record is what a container or a volume says of itself, in labelRecord.
type record struct {
	Manager string          `json:"manager"`
	Pool    string          `json:"pool"`
	Labels  runner.Labels   `json:"labels"`
	Role    containers.Role `json:"role,omitempty"`
	// Part is the name that the template gives to the container.
	Part         string `json:"part,omitempty"`
	Architecture string `json:"architecture,omitempty"`
	Port         int    `json:"port,omitempty"`
	// Secrets names the variables that hold secrets.
	Secrets     []string `json:"secrets,omitempty"`
	SecretFiles bool     `json:"secretFiles,omitempty"`
}

func (r record) labels(ref runner.Ref) (map[string]string, error) {
	r.Manager, r.Pool = ref.Owner.Manager, ref.Owner.Pool
	data, err := json.Marshal(r)
	return map[string]string{labelFormat: format, labelOwner: ref.Owner.ID(), labelRunner: ref.Name, labelRecord: string(data)}, err
}

// readMarks returns the runner to which an object belongs, if that is owner's. The
// name must agree, because an image made from a runner hands its labels down.
func readMarks(owner runner.Owner, objectName string, labels map[string]string) (name string, r record, ok bool) {
	name = labels[labelRunner]
	rest, named := strings.CutPrefix(objectName, name)
	named = named && (rest == "" || strings.HasPrefix(rest, stopMark) || strings.HasPrefix(rest, partMark))
	if !named || labels[labelOwner] != owner.ID() || !owner.Owns(name) {
		return "", record{}, false
	}
	// An object whose record cannot be read is still listed, so that it is removed.
	_ = json.Unmarshal([]byte(labels[labelRecord]), &r)
	return name, r, true
}

// filter selects the objects of ref or, if it has no name, of its owner.
func filter(ref runner.Ref) client.Filters {
	filters := client.Filters{}.Add("label", labelOwner+"="+ref.Owner.ID())
	if ref.Name != "" {
		filters.Add("label", labelRunner+"="+ref.Name)
	}
	return filters
}

func partName(ref runner.Ref, part string) string { return ref.Name + partMark + part }

func cacheName(owner runner.Owner, volume string) string {
	return owner.Prefix() + "cache" + partMark + volume
}

func stoppedName(ref runner.Ref, at time.Time) string {
	return ref.Name + stopMark + strconv.FormatInt(at.UnixMilli(), 10)
}

// stoppedAt returns the time in a container's name, or zero.
func stoppedAt(containerName string) time.Time {
	_, text, _ := strings.Cut(containerName, stopMark)
	millis, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return time.Time{}
	}
	return time.UnixMilli(millis)
}
