package config

import (
	"regexp"
	"strings"

	"github.com/runnerkit/runnerkit/runner"
)

// goField matches the library's fields in its hints. A plain word counts only inside a sentence.
var goField = regexp.MustCompile(`\b(?:(?:Start|Idle|Job|Call|Ready)Timeout|MaxAge|StopGrace|KeepFailed|(?:Look|Poll|IdlePoll)Interval|` +
	`MinFreeBytes|MaxLogBytes|Pull(?:Secrets|Policy)|ProtectBusy|(?:Cache|Work)Claim|(?:Job)?PodTemplate|(?:Host|Container)Config|CertDir|` +
	`NoProxy|NoVolume|SharedToken|RotateAfter|RequestsPerMinute|FallbackAfter|(?:Network\.)?CACerts)\b|` +
	`[a-z,] (?:Max|Min|Memory|Dir|Install|User|Platform|Registries|Command|Args|Privileged|Namespace|Repositories|Labels|Create|Reusable)\b`)

// WithKeys adds to each Go field in a hint the key that sets it.
func WithKeys(hint string) string {
	return goField.ReplaceAllStringFunc(hint, func(match string) string {
		key := keyCase(match[strings.LastIndex(match, " ")+1:])
		if strings.HasSuffix(match, "CACerts") {
			key = "network.caFile"
		}
		return match + " (config key " + key + ")"
	})
}

// DiagnosisWithKeys returns a copy of d, which may be nil, whose hint has been through [WithKeys].
func DiagnosisWithKeys(d *runner.Diagnosis) *runner.Diagnosis {
	if d == nil {
		return nil
	}
	reworded := *d
	reworded.Hint = WithKeys(d.Hint)
	return &reworded
}
