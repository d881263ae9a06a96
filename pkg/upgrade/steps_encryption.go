package upgrade

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cpjoin/cpjoin/pkg/activity"
	"github.com/cpjoin/cpjoin/pkg/change"
	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/encryption"
	"github.com/cpjoin/cpjoin/pkg/filter"
	"github.com/cpjoin/cpjoin/pkg/hook"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kube"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/retry"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

//go:embed rewrite.sh
var rewriteScript string

const (
	objectsPerBatch = 500
	// kubectl makes two requests for each object, and 50 a second. A webhook may hold each up.
	batchTimeout = 15 * time.Minute
	// An object that was being deleted or changed may need another try.
	rewriteRounds = 3
)

// noteEncryptionStep precedes the first pass, since no file shows that objects are still to be rewritten.
func (j *job) noteEncryptionStep() operation.Step {
	entry, resumed := j.journal.Left[operation.WholeCluster]
	step := operation.Step{
		Description: "note the change of encryption in the journal", Bookkeeping: true,
		Do: func(ctx context.Context) error {
			j.encryption.owed = true
			return j.record(ctx, operation.WholeCluster, entry)
		},
	}
	if !resumed {
		step.Forget = j.journal.Close(operation.WholeCluster, "").Do
	}
	return step
}

// encryptionStages follow the first pass. They take the servers in its order.
func (j *job) encryptionStages() operation.Plan {
	e := j.encryption
	var plan operation.Plan
	for pass, kind := range e.passes {
		for _, n := range filter.Where(j.controlPlaneNodes(), func(n *node) bool {
			return pass > 0 && n.takesPass(pass)
		}) {
			plan = append(plan, operation.InOrder(operation.InRound(passRound(pass), n.passSteps(pass))...))
		}
		if kind == passWrite && e.rewrites {
			plan = append(plan, operation.InOrder(operation.Step{
				Description: "rewrite the stored objects that have another key, and see in etcd that none is left",
				Commit:      true, Do: j.rewriteObjects,
				Effect: operation.Effect{Irreversible: []string{"stored objects are rewritten"}},
			}))
		}
	}
	var clearing operation.Stage
	for _, n := range filter.Where(j.controlPlaneNodes(), func(n *node) bool {
		return len(e.passes) > 1 || n.Files.Has(path.Dir(staticpod.InterimEncryptionFile))
	}) {
		step := n.step("delete the passes' encryption configuration", func(ctx context.Context) error {
			_, err := n.Host.Command(ctx, "rm", "-rf", "--one-file-system", "--",
				path.Dir(staticpod.InterimEncryptionFile))
			if err == nil {
				n.result.Status = n.job.doneStatus()
			}
			return err
		})
		step.Commit = true
		clearing.Lanes = append(clearing.Lanes, []operation.Step{step})
	}
	return append(plan, clearing)
}

func passRound(pass int) string { return fmt.Sprintf("pass %d", pass+1) }

func (n *node) hasLaterPasses() bool {
	return n.job.encryption != nil && n.RunsAPIServer() && len(n.job.encryption.passes) > 1
}

func (n *node) takesPass(pass int) bool {
	return !n.encryption.configs[pass].Equal(n.encryption.configs[pass-1])
}

// passSteps restart the API server for a later pass. That change is checked when its turn comes, and so on the objects
// as they are stored by then.
func (n *node) passSteps(pass int) []operation.Step {
	j, c := n.job, n.job.NewChange(n.Node, verb)
	c.Limit = max(j.options.Config.timeout(kubeletTimeout), j.options.Config.timeout(componentTimeout))
	c.Kubelet = &change.Kubelet{Version: n.kubeletAt(j.target)}
	c.Pods = &change.Pods{
		Restart: []string{kubeadm.APIServer}, Endpoint: n.identity.Endpoint, Kubectl: n.binary("kubectl", j.target),
		ControlPlane: &j.ControlPlane,
	}
	c.OnState = func(_ context.Context, state change.State) error {
		n.result.Status = statusUnfinished
		if state == change.Kept {
			n.result.OutageSeconds += c.Outage().Seconds()
		}
		return nil
	}
	steps := c.Steps("restart kube-apiserver and the kubelet, to "+string(j.encryption.passes[pass]), "keep that")
	apply := steps[0].Do
	steps[0].Do = func(ctx context.Context) error {
		if err := n.fillInPass(ctx, c, pass); err != nil {
			return err
		}
		return apply(ctx)
	}
	about := hook.Node{Name: n.Name, Role: n.role(), Version: cmp.Or(n.kubeletAt(j.target), n.KubeletVersion())}
	if command := j.options.Hooks.BeforeNode; command != "" {
		steps = slices.Insert(steps, 0, n.hookStep("--before-node", command, about, j.target))
	}
	if command := j.options.Hooks.AfterNode; command != "" {
		steps = append(steps, n.hookStep("--after-node", command, about, j.target))
	}
	return steps
}

// fillInPass starts from the node's files as they are by now.
func (n *node) fillInPass(ctx context.Context, c *change.Change, pass int) error {
	files, err := n.Host.Read(ctx, 0, append(n.renderedPaths(), checksumsPath)...)
	if err != nil {
		return err
	}
	if c.Pods.Before, err = staticpod.ParseManifests(files, n.job.State.Config.Components()); err != nil {
		return err
	}
	previous, previousErr := n.inPass(pass - 1)
	next, nextErr := n.inPass(pass)
	edits, editsErr := staticpod.Diff(kubeadm.APIServer, previous.pod, c.Pods.Before[kubeadm.APIServer])
	written, writtenErr := readChecksums(files)
	if err := errors.Join(previousErr, nextErr, editsErr, writtenErr); err != nil {
		return err
	}
	if !edits.Empty() {
		return kube.ChangedMeanwhile(next.file.Path)
	}
	c.Pods.After = maps.Clone(c.Pods.Before)
	c.Pods.After[kubeadm.APIServer] = next.pod
	c.Expect[next.file.Path], c.Write = files[next.file.Path].Data, []host.File{next.file}
	if interim := n.encryption.interim[pass]; interim != nil {
		c.Write = append(c.Write, host.NewFile(staticpod.InterimEncryptionFile, interim, privateMode))
	}
	if !n.remakes(next.file.Path) {
		return nil
	}
	sums, err := written.with(next.file)
	c.Write = append(c.Write, sums)
	return err
}

// rewriteObjects asks etcd itself which objects are left, so an object that could not be written never goes unseen.
func (j *job) rewriteObjects(ctx context.Context) error {
	var complaint string
	for round, tried := 0, 0; ; round++ {
		var stored *encryption.Survey
		err := retry.For(ctx, retry.Patience+batchTimeout, func(ctx context.Context) (err error) {
			stored, err = j.encryption.survey(ctx)
			return err
		})
		if err != nil {
			return err
		}
		j.result.Rewritten += max(tried-len(stored.Stale), 0)
		if tried = len(stored.Stale); tried == 0 {
			return nil
		}
		if round == rewriteRounds {
			return j.Session.Waivers.Apply(notRewritten(stored, complaint)).Err()
		}
		if complaint, err = j.rewriteEach(ctx, stored.Stale); err != nil {
			return err
		}
	}
}

// rewriteEach goes through a node's admin.conf, as for the add-ons. So an operator's role needs no rights on Secrets.
func (j *job) rewriteEach(ctx context.Context, objects []encryption.Object) (complaint string, err error) {
	n := j.controlPlaneNodes()[0]
	server := "https://" + n.identity.Endpoint.String()
	done := 0
	for batch := range slices.Chunk(objects, objectsPerBatch) {
		err := j.Session.Show(ctx, fmt.Sprintf("rewrite objects %d to %d of %d", done+1, done+len(batch), len(objects)),
			func(ctx context.Context) error {
				rewritten := activity.Measure(ctx, "rewritten", int64(len(objects)), activity.Objects)
				defer rewritten.End()
				rewritten.Add(int64(done))
				output, err := n.Host.Run(ctx, host.Script{
					Name: "rewrite-objects", Text: rewriteScript, Stdin: rewriteInput(batch), Timeout: batchTimeout,
					Args: []string{n.binary("kubectl", j.target), kubeadm.AdminKubeconfig, server},
				})
				complaint = cmp.Or(strings.TrimSpace(string(output)), complaint)
				return err
			})
		if err != nil {
			return "", err
		}
		done += len(batch)
	}
	return complaint, nil
}

// rewriteInput has a line for each run of objects of one resource and namespace.
func rewriteInput(objects []encryption.Object) []byte {
	var input []byte
	for i, object := range objects {
		if i == 0 || object.Resource != objects[i-1].Resource || object.Namespace != objects[i-1].Namespace {
			// The trailing dot names the core group, so that no custom resource of that name is taken.
			input = fmt.Appendf(input, "\n%s.%s\t%s", object.Resource.Resource, object.Resource.Group,
				cmp.Or(object.Namespace, metav1.NamespaceDefault))
		}
		input = fmt.Appendf(input, "\t%s", object.Name)
	}
	return append(input[1:], '\n')
}

func notRewritten(stored *encryption.Survey, complaint string) check.Findings {
	first := stored.Stale[0]
	problem := fmt.Sprintf("%d stored objects could not be rewritten, such as %s %s", len(stored.Stale), first.Resource,
		path.Join(first.Namespace, first.Name))
	if stored.Unreadable != "" {
		problem += ", so the old keys stay: the new configuration cannot read " + stored.Unreadable
	}
	if complaint != "" {
		problem += "; the API server said: " + complaint
	}
	return check.EncryptionKey.Block("", problem,
		"let the API update those objects, or delete them, and run the same command again")
}
