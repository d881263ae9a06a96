package haproxy

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cpjoin/cpjoin/pkg/change"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/guard"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kube"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/retry"
)

//go:embed inside.sh
var insideScript string

const (
	guardName = "haproxy"
	patience  = time.Minute
)

// Validate has the pod's own haproxy check each file that the edit would change. It changes nothing.
func (p *Pod) Validate(ctx context.Context, edit Edit) error {
	changed, err := edited(p.Configs, edit)
	if err != nil {
		return err
	}
	return p.validate(ctx, changed)
}

func edited(files []host.File, edit Edit) (changed []host.File, err error) {
	for _, file := range files {
		text, err := edit(string(file.Data))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file.Path, err)
		}
		if text != string(file.Data) {
			file.Data = []byte(text)
			changed = append(changed, file)
		}
	}
	return changed, nil
}

// validate has the pod's haproxy check the files.
// It passes a pod in which no haproxy runs: nothing there serves, so nothing can be lost.
func (p *Pod) validate(ctx context.Context, files []host.File) error {
	for _, file := range files {
		_, err := p.runInside(ctx, "validate", file)
		if exit, exited := errors.AsType[*host.ExitError](err); exited {
			return fmt.Errorf("haproxy would not start with the changed %s: %s", file.Path, exit.Stderr)
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (p *Pod) runInside(ctx context.Context, verb string, file host.File) ([]byte, error) {
	pods, name := p.Client.CoreV1().Pods(cmp.Or(p.Manifest.Namespace, metav1.NamespaceDefault)),
		kubeadm.MirrorPodName(p.Manifest.Name, p.Host.Node)
	mirror, err := kube.Get(ctx, pods, name)
	if err != nil {
		return nil, fmt.Errorf("finding the mirror pod: %w", err)
	}
	inside, _ := p.inside(file.Path)
	return p.Host.Run(ctx, host.Script{
		Name: "haproxy-" + verb, Text: insideScript,
		Args: []string{verb, mirror.Annotations[corev1.MirrorPodAnnotationKey], inside}, Stdin: file.Data,
	})
}

// Apply edits the files as they are now, restarts the pod, and keeps the change once the pod runs on it. Until then the
// node puts the files back by itself if it loses the workstation.
// It is safe to repeat, and finishes what an interrupted one began.
func (p *Pod) Apply(ctx context.Context, edit Edit) error {
	under := guard.New(p.Host, guardName)
	if err := p.settle(ctx, under); err != nil {
		return err
	}
	var paths []string
	for _, file := range p.Configs {
		paths = append(paths, file.Path)
	}
	now, err := p.Host.Read(ctx, 0, paths...)
	if err != nil {
		return err
	}
	changed, err := edited(now.Below("/"), edit)
	if err != nil || len(changed) == 0 && !p.stale {
		return err
	}
	if err := p.validate(ctx, changed); err != nil {
		return err
	}
	p.stale = true
	for _, file := range changed {
		now[file.Path] = file
	}
	rewrite := &change.Change{
		Target: change.Target{Node: &cluster.Node{Name: p.Host.Node, Host: p.Host}}, Guard: under, Write: changed,
		Effect: func(ctx context.Context) error {
			// A file that is mounted by itself keeps its old content until the container starts anew,
			// so a reload would not do.
			if err := p.RestartContainers(ctx); err != nil {
				return err
			}
			return under.UnlessFired(ctx, func(ctx context.Context) error {
				return p.awaitRunningOn(ctx, now.Below("/"))
			})
		},
	}
	if err := rewrite.Make(ctx); err != nil {
		return err
	}
	if err := rewrite.Keep(ctx); err != nil {
		return err
	}
	p.stale = false
	return nil
}

// settle puts back what an earlier try left unconfirmed.
func (p *Pod) settle(ctx context.Context, under *guard.Guard) error {
	found, err := guard.List(ctx, p.Host)
	if err != nil {
		return err
	}
	p.stale = p.stale || found[guardName] != ""
	// This also clears the report of a guard that has fired.
	return under.Restore(ctx)
}

func (p *Pod) awaitRunningOn(ctx context.Context, files []host.File) error {
	if err := p.AwaitHealthy(ctx); err != nil {
		return err
	}
	return retry.For(ctx, patience, func(ctx context.Context) error {
		serves := false
		for _, file := range files {
			output, err := p.runInside(ctx, "reads", file)
			if err != nil {
				return err
			}
			serves = serves || len(output) > 0
		}
		if !serves || p.Endpoint == "" {
			return nil
		}
		unreachable, err := p.Host.Unreachable(ctx, p.Endpoint)
		for address, reason := range unreachable {
			return fmt.Errorf("the endpoint %s is not back: %s", address, reason)
		}
		return err
	})
}
