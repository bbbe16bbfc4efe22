package runner

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
)

// Cause names why something failed. Later releases may add causes.
type Cause string

// The causes. docs/troubleshooting.md explains each.
const (
	CauseInvalidSpec        Cause = "invalid_spec"
	CauseImagePull          Cause = "image_pull"
	CauseWrongArchitecture  Cause = "wrong_architecture"
	CauseBadCommand         Cause = "bad_command"
	CauseOutOfMemory        Cause = "out_of_memory"
	CauseDiskFull           Cause = "disk_full"
	CauseUnschedulable      Cause = "unschedulable"
	CauseQuota              Cause = "quota"
	CauseEvicted            Cause = "evicted"
	CauseSidecarFailed      Cause = "sidecar_failed"
	CauseNeverRegistered    Cause = "never_registered"
	CauseCredentialRejected Cause = "credential_rejected"
	CauseRunnerOutdated     Cause = "runner_outdated"
	CauseTLSTrust           Cause = "tls_trust"
	CauseClockSkew          Cause = "clock_skew"
	CauseRateLimited        Cause = "rate_limited"
	CauseUnreachable        Cause = "unreachable"
	CauseTimedOut           Cause = "timed_out"
	CauseVanished           Cause = "vanished"
	CauseJobFailed          Cause = "job_failed"
	CauseExited             Cause = "exited"
	CauseAborted            Cause = "aborted"
	CausePanic              Cause = "panic"
	CauseHookFailed         Cause = "hook_failed"
	CauseInDoubt            Cause = "in_doubt"
	CauseLeftBehind         Cause = "left_behind"
)

// Diagnosis says why a runner, a job or a pool failed, and what to do. It is
// also an error.
type Diagnosis struct {
	Cause Cause `json:"cause"`
	// Message is one sentence on what happened.
	Message string `json:"message"`
	// Hint is the next step. The Manager fills in an empty one from the cause.
	Hint string `json:"hint"`
	// Detail is the backend's or the service's own words.
	Detail string `json:"detail,omitempty"`
	// ExitCode is nil if the runner's command never ran or still runs.
	ExitCode *int   `json:"exitCode,omitempty"`
	Signal   string `json:"signal,omitempty"`
	// LogTail is the redacted end of the output: at most 50 lines of 1,000 bytes.
	LogTail []string `json:"logTail,omitempty"`
	Facts   Facts    `json:"facts,omitzero"`
}

// Error returns the cause, and the message if there is one.
func (d *Diagnosis) Error() string {
	if d.Message == "" {
		return string(d.Cause)
	}
	return string(d.Cause) + ": " + d.Message
}

// Facts rule the usual suspects in or out. A zero field was not seen.
type Facts struct {
	Image string `json:"image,omitempty"`
	// Host is the machine or node.
	Host string `json:"host,omitempty"`
	// ImageArchitecture and HostArchitecture are written like "amd64".
	ImageArchitecture string `json:"imageArchitecture,omitempty"`
	HostArchitecture  string `json:"hostArchitecture,omitempty"`
	// MemoryLimit and MemoryPeak are in bytes.
	MemoryLimit int64 `json:"memoryLimit,omitempty"`
	MemoryPeak  int64 `json:"memoryPeak,omitempty"`
	// OOMKilled says whether the kernel killed any of the runner's processes for
	// memory. It is nil if the backend cannot tell.
	OOMKilled *bool `json:"oomKilled,omitempty"`
}

// Diagnose explains a failed call, from its [Error] or its kind. It returns nil
// for a nil err.
func Diagnose(err error) *Diagnosis {
	if err == nil {
		return nil
	}
	d := Diagnosis{Message: err.Error()}
	if explained, ok := errors.AsType[*Error](err); ok {
		d.Cause, d.Hint = explained.Cause, explained.Hint
	}
	if inner, ok := errors.AsType[*Diagnosis](err); ok && d.Cause == "" {
		d = *inner
	}
	d.Cause = cmp.Or(d.Cause, causeOf(err))
	d.Hint = cmp.Or(d.Hint, d.Cause.hint())
	return &d
}

func causeOf(err error) Cause {
	switch {
	case errors.As(err, new(*tls.CertificateVerificationError)), errors.As(err, new(x509.UnknownAuthorityError)):
		return CauseTLSTrust
	case errors.Is(err, ErrRateLimited):
		return CauseRateLimited
	case errors.Is(err, ErrUnauthorized):
		return CauseCredentialRejected
	case errors.Is(err, ErrNoCapacity):
		return CauseQuota
	case errors.Is(err, ErrInvalid), errors.Is(err, ErrNotFound):
		return CauseInvalidSpec
	case errors.Is(err, context.DeadlineExceeded):
		return CauseTimedOut
	default:
		return CauseUnreachable
	}
}

func (c Cause) hint() string {
	switch c {
	case CauseInvalidSpec:
		return "Mend the setting that the message names; the pool then recovers unaided."
	case CauseImagePull:
		return "Check the image's name and tag, and the registry's credentials."
	case CauseWrongArchitecture:
		return "Use an image or program built for the host's architecture."
	case CauseBadCommand:
		return "Check the command and its arguments; this may be the wrong image."
	case CauseOutOfMemory:
		return "Raise the runner's memory, or make the job use less."
	case CauseDiskFull:
		return "Free disk space where runners work, or give them more."
	case CauseUnschedulable:
		return "Add a node that fits, or lower the runner's CPU, memory or placement rules."
	case CauseQuota:
		return "Raise the quota or lower the pool's maximum; starts resume when there is room."
	case CauseEvicted:
		return "Run the job again; to avoid this, protect busy runners from eviction."
	case CauseSidecarFailed:
		return "Check the named container's command and readiness check."
	case CauseNeverRegistered:
		return "Check that the image and command are the provider's runner, and that it can reach the service."
	case CauseCredentialRejected:
		return "Check that the credential is current, of the right kind, and has the rights that the docs list."
	case CauseRunnerOutdated:
		return "Update the runner's image or install."
	case CauseTLSTrust:
		return "Add the issuer's certificate to the CA certificates in the network settings; for a lease, check that both ends have one CA."
	case CauseClockSkew:
		return "Synchronise the host's clock."
	case CauseRateLimited:
		return "Calls resume when the limit resets; if this recurs, use a credential with a higher limit."
	case CauseUnreachable:
		return "Check the address, the network and the service's health; the call is retried."
	case CauseTimedOut:
		return "Find what was slow, or raise the time limit."
	case CauseVanished:
		return "Find what deleted the runner or took down its host."
	case CauseJobFailed:
		return "Read the log tail: the job failed, not its runner."
	case CauseAborted:
		return "Run the job again if it is still needed."
	case CausePanic:
		return "Mend the code at the top of the stack in the detail."
	case CauseHookFailed:
		return "Mend the hook, or what it calls. It must return when its context ends."
	case CauseInDoubt:
		return "Wait for the runner to exit, or abort it if you know that it has no job."
	case CauseLeftBehind:
		return "Delete it at that service. Drain a pool before you move it, and nothing is left."
	default:
		return "Read the log tail; nothing else names a cause."
	}
}
