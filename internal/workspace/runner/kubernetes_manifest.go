package runner

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
)

const (
	containerName = "worker"
	// podFolder is a volume, so that the image's own files may be read-only.
	podFolder = "/pi-dsh"
	// finishedJobSeconds is how long a Job stays if pi-dsh is not there to delete it.
	finishedJobSeconds = 60

	// The worker runs under kubectl exec, because a container's own output goes to the cluster's
	// logs. So the container only waits: five minutes for a worker to come, and then for it to end.
	podPrelude = "base=" + podFolder + "; echo $$ >$base/pid"
	podScript  = `trap 'exit 0' TERM
nap() { sleep 1 & wait $!; }
until [ -s ` + podFolder + `/pid ]; do ((SECONDS < 300)) || exit 0; nap; done
read -r pid <` + podFolder + `/pid
while kill -0 "$pid" 2>/dev/null; do nap; done`
)

// object is a part of a manifest, which is only ever written.
type object = map[string]any

// podSpec has kubectl merge the user's spec into ours, by Kubernetes' own rules for lists.
func (c *cluster) podSpec(ctx context.Context) (json.RawMessage, error) {
	c.specMu.Lock()
	defer c.specMu.Unlock()
	if c.spec != nil {
		return c.spec, nil
	}
	ours := object{"apiVersion": "v1", "kind": "Pod", "metadata": object{"name": "pi-dsh"}, "spec": object{
		"restartPolicy": "Never", "automountServiceAccountToken": false, "enableServiceLinks": false, "terminationGracePeriodSeconds": 5,
		"volumes": []object{{"name": "pi-dsh", "emptyDir": object{}}},
		"containers": []object{{
			"name": containerName, "image": c.config.Image, "command": []string{"bash", "-c", podScript},
			"volumeMounts": []object{{"name": "pi-dsh", "mountPath": podFolder}},
		}},
	}}
	// A file, since an argument would show in the list of processes.
	patch, err := os.CreateTemp("", "pi-dsh-pod-*.json")
	if err != nil {
		return nil, err
	}
	defer os.Remove(patch.Name())
	defer patch.Close()
	users := object{}
	if len(c.config.PodSpec) > 0 {
		users["spec"] = c.config.PodSpec
	}
	if err := json.NewEncoder(patch).Encode(users); err != nil {
		return nil, err
	}
	var merged struct{ Spec json.RawMessage }
	if err := c.kubectl(ctx, ours, &merged, "patch", "--local", "--filename=-", "--patch-file="+patch.Name(), "--output=json"); err != nil {
		return nil, fmt.Errorf("cannot make the pod's spec, whose container is named %q: %w", containerName, err)
	}
	c.spec = merged.Spec
	return c.spec, nil
}

const jobLabel = "pi-dsh/job"

func (c *cluster) manifest(name, childID string, podSpec json.RawMessage) object {
	labels := object{"app.kubernetes.io/managed-by": "pi-dsh", "pi-dsh/child": childID, jobLabel: name}
	return object{
		"apiVersion": "batch/v1", "kind": "Job", "metadata": object{"name": name, "labels": labels},
		"spec": object{
			// Kubernetes must not replace a pod, because a new one would lack the files.
			"backoffLimit":            0,
			"activeDeadlineSeconds":   int64(c.config.Deadline.Duration().Seconds()),
			"ttlSecondsAfterFinished": finishedJobSeconds,
			"template":                object{"metadata": object{"labels": labels}, "spec": podSpec},
		},
	}
}
