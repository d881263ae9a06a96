package images

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kube"
	"github.com/cpjoin/cpjoin/pkg/operation"
)

// NodeResult is what became of one node. Fields may be added, but never changed or removed.
type NodeResult struct {
	Name string `json:"name"`
	// Skipped says why nothing was tried.
	Skipped string `json:"skipped,omitempty"`
	// Present images were pulled, or were there already. Missing ones are needed, and not known to be there.
	Present []string `json:"present"`
	Missing []string `json:"missing"`
}

// WithoutSkippedAddOns returns the images without those of each add-on whose ConfigMap is missing, which is how
// kubeadm's upgrade tells that a cluster does without it.
func WithoutSkippedAddOns(ctx context.Context, client kubernetes.Interface, images Images) (Images, error) {
	for name, image := range map[string]*string{"kube-proxy": &images.Proxy, "coredns": &images.DNS} {
		_, err := kube.Get(ctx, client.CoreV1().ConfigMaps(metav1.NamespaceSystem), name)
		if apierrors.IsNotFound(err) {
			*image = ""
		} else if err != nil {
			return Images{}, fmt.Errorf("looking for the add-on %s: %w", name, err)
		}
	}
	return images, nil
}

// Pull has each target's kubelet pull the images that its role needs, on so many nodes at once. A node that
// fails gives a blocking finding, and does not stop the others.
func Pull(
	ctx context.Context, session *operation.Session, images Images, targets []Target, parallel int,
) ([]NodeResult, check.Findings, error) {
	results, findings := make([]NodeResult, len(targets)), make([]check.Findings, len(targets))
	var group errgroup.Group
	group.SetLimit(parallel)
	for i, target := range targets {
		group.Go(func() error {
			results[i], findings[i] = target.pull(ctx, session, images)
			return nil
		})
	}
	_ = group.Wait() // failures are findings
	return results, slices.Concat(findings...), context.Cause(ctx)
}

var errIncomplete = errors.New("some images are missing")

func (t Target) pull(ctx context.Context, session *operation.Session, images Images) (NodeResult, check.Findings) {
	name, needed := t.node.Name, images.Worker()
	if t.node.InControlPlane() {
		needed = images.All()
	}
	result := NodeResult{Name: name, Present: []string{}, Missing: needed}
	skip := func(why, cure string) (NodeResult, check.Findings) {
		result.Skipped = why
		if t.named {
			return result, check.Images.Block(name, "no image can be pulled: "+why, cure)
		}
		return result, check.Images.Warn(name, "skipped: "+why, cure)
	}
	switch {
	case t.node.RunsWindows():
		result.Missing = []string{}
		return skip("it runs Windows", "pull its images with its own tools")
	case !t.node.Ready():
		return skip("it is not Ready", "bring it back, and run this again with --nodes "+name)
	case ctx.Err() != nil:
		result.Skipped = "the run ended before its turn"
		return result, nil
	}
	var failures map[string]string
	what := name + ": pull " + operation.Plural(len(needed), "image")
	err := session.Show(ctx, what, func(ctx context.Context) (err error) {
		failures, err = session.Hosts.PullImages(ctx, t.node.Object, needed)
		if err == nil && len(failures) > 0 {
			return errIncomplete
		}
		return err
	})
	switch refusal, refused := errors.AsType[*host.StartError](err); {
	case err == nil, errors.Is(err, errIncomplete):
	case ctx.Err() != nil:
		return result, nil
	case refused && (refusal.Reason == host.Full || refusal.Reason == host.UnderPressure):
		return result, check.HelperFailure(refusal, session.Hosts.Namespace())
	default:
		return result, check.Images.Block(name, "the pod that pulls the images failed: "+err.Error(),
			"see that the cluster admits the pod in namespace "+session.Hosts.Namespace()+
				", and that the node can start pods")
	}
	result.Missing = []string{}
	for _, image := range needed {
		if _, failed := failures[image]; failed {
			result.Missing = append(result.Missing, image)
		} else {
			result.Present = append(result.Present, image)
		}
	}
	return result, check.PullFailures(name, failures)
}
