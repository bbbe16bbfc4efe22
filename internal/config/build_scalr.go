package config

import "github.com/runnerkit/runnerkit/runner"

func (b *builder) scalr(key, _ string, _ Scalr) runner.Provider {
	b.addf(key, "is not available in this build")
	return nil
}
