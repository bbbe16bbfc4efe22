package repotest

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	goBlock   = regexp.MustCompile("(?ms)^```go\n(.*?)^```$")
	anyBlock  = regexp.MustCompile("(?ms)^```.*?^```$")
	localLink = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`)
	heading   = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInSlug = regexp.MustCompile(`[^a-z0-9 _-]`)
)

// pages returns the text of each Markdown file, by its path.
func pages(t *testing.T) map[string]string {
	top, err := filepath.Glob(root + "/*.md")
	require.NoError(t, err)
	docs, err := filepath.Glob(root + "/docs/*.md")
	require.NoError(t, err)
	texts := map[string]string{}
	for _, path := range append(top, docs...) {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		texts[path] = string(text)
	}
	return texts
}

// Each block is a whole file. An overlay puts it in a package of its own in this
// module, with nothing written to the checkout.
func TestGoCodeInTheDocsCompiles(t *testing.T) {
	scratch := t.TempDir()
	base, err := filepath.Abs(root)
	require.NoError(t, err)
	overlay := struct{ Replace map[string]string }{map[string]string{}}
	var packages []string
	for path, text := range pages(t) {
		for i, block := range goBlock.FindAllStringSubmatch(text, -1) {
			name := fmt.Sprintf("%s-block%d", strings.TrimSuffix(filepath.Base(path), ".md"), i+1)
			source := filepath.Join(scratch, name+".go")
			require.NoError(t, os.WriteFile(source, []byte(block[1]), 0o600))
			overlay.Replace[filepath.Join(base, "docs", name, "block.go")] = source
			packages = append(packages, "./docs/"+name)
		}
	}
	require.NotEmpty(t, packages)
	encoded, err := json.Marshal(overlay)
	require.NoError(t, err)
	overlayPath := filepath.Join(scratch, "overlay.json")
	require.NoError(t, os.WriteFile(overlayPath, encoded, 0o600))

	// Asking for export data compiles each package, and spares the linking.
	compiled := goTool(t, append([]string{"list", "-export", "-overlay", overlayPath}, packages...)...)
	assert.Len(t, compiled, len(packages))
}

func TestLinksInTheDocsLeadSomewhere(t *testing.T) {
	texts := pages(t)
	for path, text := range texts {
		for _, link := range localLink.FindAllStringSubmatch(anyBlock.ReplaceAllString(text, ""), -1) {
			target, anchor := path, link[2]
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(path), link[1])
			}
			_, err := os.Stat(target)
			if assert.NoError(t, err, "in %s", path) && anchor != "" {
				assert.Contains(t, anchors(texts[target]), anchor, "%s links to %s", path, target)
			}
		}
	}
}

func TestTheReadmeListsEveryPage(t *testing.T) {
	texts := pages(t)
	for path := range texts {
		if link := strings.TrimPrefix(path, root+"/"); link != "README.md" {
			assert.True(t, strings.Contains(texts[root+"/README.md"], "]("+link+")"), "the README does not link to %s", link)
		}
	}
}

func anchors(text string) (slugs []string) {
	for _, title := range heading.FindAllStringSubmatch(text, -1) {
		slugs = append(slugs, strings.ReplaceAll(notInSlug.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-"))
	}
	return slugs
}
