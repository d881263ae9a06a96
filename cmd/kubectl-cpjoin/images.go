package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/images"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/release"
	"github.com/cpjoin/cpjoin/pkg/screen"
)

func newImagesCommand(env *environment) *cobra.Command {
	return newCommandGroup("images", "List a release's container images, or pull them on the nodes",
		newImagesListCommand(env), newImagesPullCommand(env))
}

// imagesFlags are shared by `images list` and `images pull`.
type imagesFlags struct {
	config, image, output string
	source                release.Source
	timeout               time.Duration
}

func (f *imagesFlags) addTo(flags *pflag.FlagSet) {
	flags.StringVar(&f.config, "config", "",
		"File with a ClusterConfiguration to use instead of the cluster's, or - for standard input")
	flags.StringVar(&f.source.Mirror, "mirror", "",
		"URL of a site laid out like dl.k8s.io, for a kubeadm that no node has")
	flags.StringVar(&f.source.Dir, "binaries", "",
		"Directory on this workstation with kubeadm, kubelet and kubectl, directly or under vX.Y.Z/linux/ARCH")
	flags.StringVar(&f.image, "image", "",
		"Image for the helper pods: a pause image, or any that holds nsenter (default: the cluster's pause image)")
	flags.StringVarP(&f.output, "output", "o", "", "Print the result as json or yaml")
	flags.DurationVar(&f.timeout, "timeout", time.Hour, "How long the whole command may take")
}

// imagesRun is one run of either command.
type imagesRun struct {
	*imagesFlags
	env      *environment
	progress *screen.Progress
	request  images.Request
	result   operation.Proposal
}

// run refuses bad input, has work fill in the result, and prints that.
func (f *imagesFlags) run(
	ctx context.Context, env *environment, args []string, kind string, work func(context.Context, *imagesRun) error,
) (err error) {
	if len(args) > 1 {
		return fmt.Errorf("give at most one VERSION, not %q", args)
	}
	if err := cmp.Or(checkOutputAndTimeout(f.output, f.timeout), f.source.Validate()); err != nil {
		return err
	}
	run := &imagesRun{
		imagesFlags: f, env: env, progress: screen.Of(env.streams.ErrOut).Progress(),
		request: images.Request{Source: f.source},
	}
	if f.config != "" {
		run.request.Settings, err = f.readSettings(env)
		if err != nil {
			return err
		}
	}
	ctx, stop := untilInterrupted(ctx, run.progress)
	defer stop()
	ctx, cancel := context.WithTimeoutCause(ctx, f.timeout, timeoutError(f.timeout))
	defer cancel()
	run.request.Version, err = f.version(ctx, args, run.request.Settings)
	if err != nil {
		return err
	}

	report := &report{kind: kind, proposal: &run.result, outcome: outcomeSucceeded}
	err = work(ctx, run)
	if err != nil {
		report.outcome = outcomeFailed
		if cause := context.Cause(ctx); cause != nil && !errors.Is(err, cause) {
			err = fmt.Errorf("%w (%w)", err, cause)
		}
	} else if run.result.Findings.Blocking() > 0 {
		report.outcome, err = outcomeBlocked, fmt.Errorf("stopped by %s", screen.Blocking(run.result.Findings))
	}
	run.result.Findings = check.Waivers{}.Apply(run.result.Findings)
	screen.Of(env.streams.ErrOut).Findings(run.result.Findings, false)
	return errors.Join(err, report.printResult(env.streams.Out, f.output, err))
}

func (f *imagesFlags) readSettings(env *environment) (*images.Settings, error) {
	name, input := "standard input", env.streams.In
	if f.config != "-" {
		file, err := os.Open(f.config)
		if err != nil {
			return nil, fmt.Errorf("--config: %w", err)
		}
		defer file.Close()
		name, input = f.config, file
	}
	content, err := readLimited(input)
	if err != nil {
		return nil, fmt.Errorf("--config: %w", err)
	}
	settings, warnings, err := images.ReadSettings(name, content)
	for _, warning := range warnings {
		fmt.Fprintln(env.streams.ErrOut, "warning:", warning)
	}
	return &settings, err
}

var bareMinor = regexp.MustCompile(`^v?1\.(\d{1,4})$`)

// version returns the VERSION in full, or else the file's, or else nothing.
func (f *imagesFlags) version(ctx context.Context, args []string, settings *images.Settings) (string, error) {
	if len(args) == 0 {
		if settings == nil || settings.KubernetesVersion == "" {
			return "", nil
		}
		version, err := images.FullVersion(settings.KubernetesVersion)
		if err != nil {
			return "", fmt.Errorf("give a VERSION, or correct the kubernetesVersion in --config: %w", err)
		}
		return version, nil
	}
	match := bareMinor.FindStringSubmatch(args[0])
	if match == nil {
		return images.FullVersion(args[0])
	}
	if _, err := kubeadm.ReleaseOf(args[0]); err != nil {
		return "", err
	}
	minor, _ := strconv.ParseUint(match[1], 10, 16) // it is four digits at most
	latest, err := f.source.Latest(ctx, uint(minor))
	if err != nil {
		return "", fmt.Errorf("finding the newest release of %s, which naming one in full avoids: %w", args[0], err)
	}
	return latest, nil
}

// onCluster calls work with a session that holds no lock, unless the user lacks a permission.
func (r *imagesRun) onCluster(
	ctx context.Context, work func(context.Context, *operation.Session, *cluster.State) error,
) (err error) {
	client, config, err := r.env.connect(ctx)
	if err != nil {
		return err
	}
	helpers := host.Options{
		Namespace: r.env.helperNamespace(), Image: r.image, Lifetime: r.timeout + 5*time.Minute, ReadOnly: true,
	}
	missing, err := cluster.MissingPermissions(ctx, client, images.Permissions(helpers.Namespace))
	r.result.Findings = check.MissingPermissions(missing)
	if err != nil || len(missing) > 0 {
		return err
	}
	session, ctx, err := operation.Open(ctx, client, config, operation.SessionOptions{
		Helpers: helpers, Progress: r.progress,
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, session.Close(ctx)) }()
	state, err := cluster.Observe(ctx, client)
	if err != nil {
		return err
	}
	return work(ctx, session, state)
}

// accept records how listing went, and reports whether there is a listing.
func (r *imagesRun) accept(listing images.Listing, findings check.Findings, err error) bool {
	r.result.Findings = findings
	if err != nil || findings.Blocking() > 0 {
		return false
	}
	r.progress.Note(fmt.Sprintf("The images of %s, according to %s.", listing.KubernetesVersion, listing.TagsFrom))
	return true
}
