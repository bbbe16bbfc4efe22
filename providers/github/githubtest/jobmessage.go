package githubtest

import (
	"cmp"
	"fmt"
	"net/url"
	"strconv"
	"strings"
)

// message is the job as GitHub's runner takes it.
func (j *job) message() object {
	const dictionary, mapping = 2, 2 // types of context data, and of a template's token
	var steps, github []object
	for i, script := range j.scripts() {
		name := fmt.Sprint("step", i+1)
		steps = append(steps, object{
			"type": "action", "id": newUUID(), "name": name, "contextName": name, "condition": "success()",
			"reference": object{"type": "script"},
			"inputs":    object{"type": mapping, "map": []object{{"key": "script", "value": script}}},
		})
	}
	for name, value := range map[string]string{
		"repository": j.Repository, "repository_owner": j.run.repo.parent.name, "server_url": j.runner.origin, "workflow": j.Workflow,
		"run_id": strconv.FormatInt(j.RunID, 10), "run_attempt": strconv.Itoa(j.attempt), "event_name": "push",
	} {
		github = append(github, object{"k": name, "v": value})
	}
	message := object{
		"messageType": "RunnerJobRequest", "jobId": j.guid, "jobName": "job", "jobDisplayName": j.Name,
		"plan": object{"planId": newUUID()}, "timeline": object{"id": newUUID()},
		"variables": object{
			"system.github.results_endpoint": object{"value": j.serviceURL()},
			// Without Azure's client, the runner loses the first block of a long log.
			"system.github.results_upload_with_sdk": object{"value": "true"},
			// Without it the runner ignores its container hooks.
			"DistributedTask.AllowRunnerContainerHooks": object{"value": "true"},
		},
		"contextData": object{"github": object{"t": dictionary, "d": github}},
		"resources": object{"endpoints": []object{{
			"name": "SystemVssConnection", "url": j.serviceURL(),
			"authorization": object{"scheme": "OAuth", "parameters": object{"AccessToken": j.token}},
		}}},
		"steps": steps,
	}
	if j.Container != "" {
		message["jobContainer"] = j.Container
	}
	return message
}

// scripts returns the job's steps, and those that do what its other fields ask.
func (j *job) scripts() (scripts []string) {
	if len(j.Output) > 0 {
		scripts = append(scripts, `printf '%s\n' `+shellQuote(strings.Join(j.Output, "\n")))
	}
	scripts = append(scripts, j.Steps...)
	if j.Hold || j.Duration > 0 {
		scripts = append(scripts, fetchScript(j.serviceURL()+"verdict?sig="+j.token))
	}
	if j.Fail {
		scripts = append(scripts, "exit 1")
	}
	if len(scripts) == 0 {
		return []string{"true"}
	}
	return scripts
}

// fetchScript waits for the answer to a GET. Plain HTTP needs only bash, as the runner itself does.
func fetchScript(address string) string {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "http" {
		return "curl -fsS " + shellQuote(address)
	}
	return fmt.Sprintf("exec 3<>%s\nprintf 'GET %%s HTTP/1.0\\r\\n\\r\\n' %s >&3\nread -r _ status _ <&3\ntest \"$status\" = 200",
		shellQuote("/dev/tcp/"+u.Hostname()+"/"+cmp.Or(u.Port(), "80")), shellQuote(u.RequestURI()))
}

func shellQuote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
