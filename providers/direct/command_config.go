package direct

import (
	"fmt"
	"math"
	"path"
	"slices"
	"time"

	"github.com/runnerkit/runnerkit/internal/fields"
)

// CommandsConfig configures a pool that runs commands.
type CommandsConfig struct {
	// Labels are those by which jobs can select the pool.
	Labels []string
	// Images are the images that a command may choose, as patterns of [path.Match].
	// With none, every command runs in the pool's.
	Images []string
	// MaxCPU and MaxMemory are the most that a command may ask for. With zero, it may not ask.
	MaxCPU    float64
	MaxMemory int64
	// KeepResults is how long the result and the output of a submitted command are kept
	// after its end. Zero means an hour, and the least is a minute.
	KeepResults time.Duration
}

func (c CommandsConfig) validate() error {
	var mistakes fields.List
	for i, pattern := range c.Images {
		if _, err := path.Match(pattern, ""); err != nil {
			mistakes.Addf(fmt.Sprintf("Images[%d]", i), "is %q: give a name, or a pattern like \"tools/*\"", pattern)
		}
	}
	validateSize(&mistakes, "Max", c.MaxCPU, c.MaxMemory)
	if c.KeepResults != 0 && c.KeepResults < time.Minute {
		mistakes.Addf("KeepResults", "is %v: give at least a minute, or zero for an hour", c.KeepResults)
	}
	return mistakes.Err()
}

func validateSize(mistakes *fields.List, prefix string, cpu float64, memory int64) {
	if cpu != 0 && cpu < 0.001 || math.IsNaN(cpu) || math.IsInf(cpu, 0) {
		mistakes.Addf(prefix+"CPU", "is %v: give at least 0.001 cores, or leave it out", cpu)
	}
	if memory != 0 && memory < 1<<20 {
		mistakes.Addf(prefix+"Memory", "is %d bytes: give at least 1 MiB, or leave it out", memory)
	}
}

// admit says what j asks for that the pool does not allow, or is nil.
func (p *pool) admit(j *job) error {
	if j.command == nil {
		return nil
	}
	var mistakes fields.List
	allowed, asked, name := p.provider.commands, j.command.template, p.owner.Pool
	matches := func(pattern string) bool {
		ok, err := path.Match(pattern, asked.Image)
		return ok && err == nil
	}
	if asked.Image != "" && !slices.ContainsFunc(allowed.Images, matches) {
		mistakes.Addf("Image", "is %q, and pool %q allows %q: choose one of those, or leave it out", asked.Image, name, allowed.Images)
	}
	if asked.CPU > allowed.MaxCPU {
		mistakes.Addf("CPU", "is %v, and pool %q allows up to %v: ask for less, or leave it out", asked.CPU, name, allowed.MaxCPU)
	}
	if asked.Memory > allowed.MaxMemory {
		mistakes.Addf("Memory", "is %d bytes, and pool %q allows up to %d: ask for less, or leave it out", asked.Memory, name, allowed.MaxMemory)
	}
	return mistakes.Err()
}
