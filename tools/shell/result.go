package shell

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/leaf/toolcall"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/jobs"
)

func result(message string, o jobs.Outcome) agent.Result {
	details := toolcall.Details{ExitCode: o.ExitCode, TimedOut: o.TimedOut, JobID: o.JobID, FullOutputPath: o.File}
	return agent.Result{Content: llm.Text(message), Value: o, Details: details}
}

func started(job jobs.Status, notifyOn string, unattended bool) agent.Result {
	when := "it ends"
	if notifyOn != "" {
		when = "its output matches, and when it ends"
	}
	message := fmt.Sprintf("Started background job %s. A notice comes when %s; job_output reads it, job_kill stops it.", job.ID, when)
	if unattended {
		message = fmt.Sprintf("Started background job %s. This run ends with your last reply and does not wait for it, so if you need its result, wait for it with job_output. job_kill stops it.", job.ID)
	}
	return agent.Result{Content: llm.Text(message), Value: jobs.Outcome{JobID: job.ID}, Details: toolcall.Details{JobID: job.ID, Gist: "Running in the background as " + job.ID}}
}

func finished(o jobs.Outcome, timeout time.Duration, hint string) agent.Result {
	lines := []string{strings.TrimSuffix(o.Output, "\n"), hint}
	if o.ExitCode != nil {
		lines[0] = cmp.Or(lines[0], "(no output)")
	}
	switch {
	case o.Moved && o.JobID != "":
		lines = append(lines, fmt.Sprintf("[the user sent it to the background; it runs on as job %s. A notice comes when it ends]", o.JobID))
	case o.TimedOut && o.JobID != "":
		lines = append(lines, fmt.Sprintf("[still running after %s, now as background job %s. A notice comes when it ends; job_output reads it, job_kill stops it]", timeout, o.JobID))
	case o.TimedOut:
		lines = append(lines, fmt.Sprintf("[timed out after %s and was killed]", timeout))
	case o.JobID != "":
		lines = append(lines, fmt.Sprintf("[the shell exited but left processes running, now background job %s]", o.JobID))
	}
	if o.ExitCode != nil && *o.ExitCode != 0 {
		lines = append(lines, fmt.Sprintf("[exit code: %d]", *o.ExitCode))
	}
	lines = slices.DeleteFunc(lines, func(line string) bool { return line == "" })
	told := result(strings.Join(lines, "\n"), o)
	if o.JobID != "" && o.ExitCode == nil {
		told.SetDetail("gist", lastLines(o.Output, 4)+"Still running in the background as "+o.JobID)
	}
	return told
}

// ending completes "the command …".
func ending(o jobs.Outcome) string {
	switch {
	case o.ExitCode != nil:
		return fmt.Sprintf("exited with %d", *o.ExitCode)
	case o.JobID != "":
		return "runs on as job " + o.JobID
	}
	return "timed out and was killed"
}

// lastLines ends each line with a newline.
func lastLines(output string, count int) string {
	if output = strings.TrimRight(output, "\n"); output == "" {
		return ""
	}
	lines := strings.Split(output, "\n")
	return strings.Join(lines[max(len(lines)-count, 0):], "\n") + "\n"
}
