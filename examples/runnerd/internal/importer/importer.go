// Package importer converts other tools' settings into a config of runnerd.
//
// Each format is a struct of the keys that are carried over. Any other key that has
// a value becomes a remark, so that none can be dropped in silence.
package importer

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/config"
)

// StandardInput is the path of an input that has no name.
const StandardInput = "standard input"

// defaultMax is for a tool that sets no limit.
const defaultMax = 100

// Input is one file.
type Input struct {
	Path string
	io.Reader
}

// Options give what the files do not.
type Options struct {
	// Name is the daemon's.
	Name string
	// Namespace overrides those in the files.
	Namespace string
	// Release is the name of the Helm release of any values.
	Release string
}

// Result holds no secret.
type Result struct {
	// Config is YAML.
	Config  string
	Remarks config.Mistakes
}

// Import converts the inputs. It returns a config beside an error if the settings
// were understood but runnerd refuses them.
func Import(inputs []Input, options Options) (Result, error) {
	c := &converter{Options: options}
	for _, input := range inputs {
		if err := c.read(input); err != nil {
			return Result{}, errors.New(redact(err.Error()))
		}
	}
	for _, finish := range c.later {
		finish()
	}
	c.reportUnused()
	if len(c.pools) == 0 {
		return Result{Remarks: c.remarks}, errors.New("found nothing to convert: give the values of ARC's scale set chart or of a Scalr " +
			"agent chart, an AutoscalingRunnerSet, a RunnerDeployment or an AgentPool")
	}
	file := config.File{Name: options.Name, Pools: c.pools}
	text := file.Write(func(text string) string {
		safe := redact(text)
		if safe != text {
			c.remarks = append(c.remarks, config.Mistake{File: "the config", Problem: "has " + removed + " in place of a secret: pass it in a Secret"})
		}
		return safe
	})
	result := Result{Config: "# No other daemon that serves these services may have this name.\n" + text, Remarks: c.remarks}
	if _, err := config.Parse("the config", []byte(result.Config)); err != nil {
		return result, fmt.Errorf("the config needs these changes:\n%w", err)
	}
	return result, nil
}

type converter struct {
	Options
	pools   []config.Pool
	remarks config.Mistakes
	// autoscalers may come after their deployments, which therefore wait in later.
	autoscalers []*autoscaler
	later       []func()
}

// document is one object, or the values of one release.
type document struct {
	*converter
	reader *config.Reader
	path   string
	line   int
	// name and namespace are an object's own.
	name, namespace string
	// under is the key of a parent chart that holds the document.
	under string
}

func (c *converter) read(input Input) error {
	roots, err := config.Documents(input.Path, input)
	if err != nil {
		return err
	}
	d := document{converter: c, path: input.Path}
	d.reader = config.NewReader(input.Path, func(key string, line int) {
		if advice := adviceOn(key); advice != "" {
			c.remarks = append(c.remarks, config.Mistake{File: input.Path, Line: line, Key: redact(key), Problem: "is not carried over: " + advice})
		}
	})
	for _, root := range roots {
		d.convert(root, true)
	}
	return d.reader.Err()
}

func (d document) convert(root *yaml.Node, mayList bool) {
	d.line = root.Line
	var keys map[string]yaml.Node
	var items []yaml.Node
	if root.Kind == yaml.SequenceNode && mayList {
		d.reader.Decode(root, "", &items)
	} else {
		d.reader.Decode(root, "", &keys)
	}
	has := func(names ...string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return keys[name].Kind != 0 })
	}
	switch kind := keys["kind"].Value; {
	case items != nil:
	case strings.HasSuffix(kind, "List") && mayList:
		d.reader.Decode(new(keys["items"]), "items", &items)
	case kind == "AutoscalingRunnerSet":
		spec := specOf[scaleSet](&d, root)
		d.scaleSet(spec)
	case kind == "RunnerDeployment":
		spec := specOf[runnerDeployment](&d, root)
		d.later = append(d.later, func() { d.runnerDeployment(spec) })
	case kind == "HorizontalRunnerAutoscaler":
		spec := specOf[autoscaler](&d, root)
		d.autoscaler(&spec)
	case kind == "AgentPool":
		spec := specOf[agentPool](&d, root)
		d.agentPool(spec)
	case kind == "HelmRelease" && d.name == "":
		d.helmRelease(root)
	case kind != "":
		d.remarkf("kind", "%.40s is not converted: keep it if the runners use it", redact(kind))
	case has("githubConfigUrl", "githubConfigSecret", "runnerScaleSetName", "containerMode", "maxRunners", "minRunners", "template"):
		var values scaleSet
		d.reader.Decode(root, "", &values)
		d.namespace = cmp.Or(values.NamespaceOverride, d.namespace)
		d.scaleSet(values)
	case has("agent"):
		var values scalrValues
		d.reader.Decode(root, "", &values)
		d.scalr(values)
	case mayList && len(keys) > 0:
		// A parent chart has its subcharts' values under their names.
		for _, name := range slices.Sorted(maps.Keys(keys)) {
			if inner := keys[name]; inner.Kind == yaml.MappingNode && len(inner.Content) > 0 {
				d.under = name
				d.convert(&inner, false)
			} else if adviceOn(name) != "" {
				d.remarkf(redact(name), "is not converted: it is of no tool that runnerd knows")
			}
		}
	default:
		d.remarkf(redact(d.under), "is not converted: it is of no tool that runnerd knows")
	}
	for i := range items {
		d.convert(&items[i], false)
	}
}

// specOf decodes an object, and gives d its name and namespace.
func specOf[Spec any](d *document, root *yaml.Node) Spec {
	var object struct {
		Metadata struct {
			Name      string `json:"name"`
			Namespace string `json:"namespace"`
		} `json:"metadata"`
		Spec Spec `json:"spec"`
	}
	d.reader.Decode(root, "", &object)
	d.name, d.namespace = object.Metadata.Name, object.Metadata.Namespace
	return object.Spec
}

// helmRelease converts the values in an object of Flux.
func (d document) helmRelease(root *yaml.Node) {
	spec := specOf[struct {
		ReleaseName     string    `json:"releaseName"`
		TargetNamespace string    `json:"targetNamespace"`
		Values          yaml.Node `json:"values"`
	}](&d, root)
	if spec.TargetNamespace != "" {
		d.name, d.namespace = spec.TargetNamespace+"-"+d.name, spec.TargetNamespace
	}
	if d.name = cmp.Or(spec.ReleaseName, d.name, d.Release, "runners"); spec.Values.Kind == yaml.MappingNode {
		d.convert(&spec.Values, false)
	} else {
		d.remarkf("spec.values", "holds no plain values: import what helm get values prints")
	}
}

func (d document) remarkf(key, format string, args ...any) {
	d.remarks = append(d.remarks, config.Mistake{File: d.path, Line: d.line, Key: key, Problem: redact(fmt.Sprintf(format, args...))})
}

// release returns the object's name, or that of the Helm release, which it may have to guess.
func (d document) release(key, fallback string) string {
	if name := cmp.Or(d.name, d.Release); name != "" {
		return name
	}
	name := strings.Join(strings.FieldsFunc(strings.ToLower(strings.TrimSuffix(filepath.Base(d.path), filepath.Ext(d.path))), func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < '0' || r > '9')
	}), "-")
	if name = strings.TrimSuffix(strings.TrimPrefix(name, "values-"), "-values"); name == "" || name == "values" || d.path == StandardInput {
		name = fallback
	}
	d.remarkf(key, "is not in the values, so %q is a guess: if it is wrong, give --release", name)
	return name
}

// backend returns a pool's backend, in the document's namespace.
func (d document) backend() *config.Kubernetes {
	if d.Namespace != "" && d.namespace != "" && d.Namespace != d.namespace {
		d.remarkf("namespace", "is %s, but the runners and their Secrets are taken to be in %s, as --namespace says", d.namespace, d.Namespace)
	}
	return &config.Kubernetes{Cluster: config.Cluster{Namespace: cmp.Or(d.Namespace, d.namespace)}}
}

// limits sets a pool's size. A maximum of 0 is a pause.
func (d document) limits(pool *config.Pool, key string, least int, most *int) {
	pool.Min, pool.Max = max(0, least), max(defaultMax, least)
	switch {
	case most == nil:
		d.remarkf(key, "is not set, and a pool needs a limit: max is %d", pool.Max)
	case *most < 1:
		pool.Min, pool.Max, pool.Paused = 0, 1, true
		d.remarkf(key, "is 0, so the pool is paused: set max, and remove paused")
	default:
		pool.Min, pool.Max = min(pool.Min, *most), *most
	}
}

// add finishes a pool, under a name that no other has.
func (d document) add(pool config.Pool) {
	wanted := pool.Name
	for n := 2; slices.ContainsFunc(d.pools, func(p config.Pool) bool { return p.Name == pool.Name }); n++ {
		pool.Name = fmt.Sprint(wanted, "-", n)
	}
	if g := pool.Provider.GitHub; pool.Name != wanted && g != nil && g.Poll == nil {
		g.ScaleSet = wanted
	}
	d.tidyPod(&pool)
	d.pools = append(d.pools, pool)
}
