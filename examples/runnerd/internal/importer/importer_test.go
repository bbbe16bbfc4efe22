package importer

import (
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/config"
)

var update = flag.Bool("update", false, "rewrite the files under testdata that end in .want")

var samples = []string{"scale-sets.yaml", "runner-deployment.yaml", "agent-pool.json", "scalr-values.yaml"}

func read(t testing.TB, name string) string {
	data, err := os.ReadFile(filepath.Join("testdata", name))
	require.NoError(t, err)
	return string(data)
}

func convert(name, text string) (Result, error) {
	return Import([]Input{{name, strings.NewReader(text)}}, Options{Name: "acme"})
}

func TestEachToolsSettingsAreCarriedOverOrNamed(t *testing.T) {
	for _, name := range samples {
		result, err := convert(name, read(t, name))
		require.NoError(t, err)
		got := result.Config + "---\n" + result.Remarks.Error() + "\n"
		if *update {
			require.NoError(t, os.WriteFile(filepath.Join("testdata", name+".want"), []byte(got), 0o600))
		}
		assert.Equal(t, read(t, name+".want"), got)
		assert.NotContains(t, got, "hunter2")
	}
}

func TestAFileThatCannotBeConvertedGetsAClearError(t *testing.T) {
	for text, want := range map[string]string{
		"":                           "found nothing to convert",
		"colour: red":                "found nothing to convert",
		"maxRunners: many":           `f:1: maxRunners: is "many": give a whole number`,
		"a: [":                       "not valid YAML or JSON",
		"&a {<<: *a}":                "too large or too deep",
		strings.Repeat("#", 1<<20+1): "over the limit of 1 MiB",
	} {
		_, err := convert("f", text)
		assert.ErrorContains(t, err, want)
	}
}

func FuzzImportGivesAValidConfigOrAnError(f *testing.F) {
	for _, name := range samples {
		f.Add(read(f, name))
	}
	f.Fuzz(func(t *testing.T, text string) {
		if result, err := convert("f", text); err == nil {
			_, err := config.Parse("f", []byte(result.Config))
			require.NoError(t, err)
			assert.NotRegexp(t, secretText, result.Config+result.Remarks.Error())
		}
	})
}

func TestTheManualsAfterIsWhatItsBeforeBecomes(t *testing.T) {
	blocks := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(read(t, "../../../../../docs/moving.md"), -1)
	require.Len(t, blocks, 8)
	understood := func(text string) string {
		file, err := config.Parse("f", []byte(text))
		require.NoError(t, err)
		return file.Describe()
	}
	for pair := range slices.Chunk(blocks, 2) {
		result, err := Import([]Input{{StandardInput, strings.NewReader(pair[0][1])}}, Options{Name: "runnerd"})
		require.NoError(t, err)
		assert.Equal(t, understood(pair[1][1]), understood(result.Config))
	}
}

func TestValuesAreFoundInsideOtherFiles(t *testing.T) {
	const values = "{githubConfigUrl: 'https://github.com/acme', githubConfigSecret: hub, maxRunners: 7}"
	for _, text := range []string{
		"{kind: HelmRelease, metadata: {name: linux}, spec: {values: " + values + "}}",
		"{gha-runner-scale-set: " + values + "}",
		"[" + values + "]",
	} {
		result, err := convert("linux.yaml", text)
		require.NoError(t, err)
		assert.Regexp(t, `(?s)name: linux\n.*max: 7`, result.Config)
	}
}
