package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/cpjoin/cpjoin/pkg/backup"
	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/retry"
	"github.com/cpjoin/cpjoin/pkg/screen"
	"github.com/cpjoin/cpjoin/pkg/snapshot"
)

type backupFlags struct {
	options            backup.Options
	dir, image, output string
	timeout            time.Duration
}

// backupDocument is the format of -o json|yaml.
type backupDocument struct {
	documentHeader
	Error string `json:"error,omitempty"`
	*backup.Result
}

func newSnapshotCommand(env *environment) *cobra.Command {
	var flags backupFlags
	cmd := &cobra.Command{
		Use:   "snapshot [FILE | DIR]",
		Short: "Save a verified snapshot of etcd",
		Long: `Save and verify a snapshot of etcd, stacked or external, in a new file that only
you can read. It holds the cluster's Secrets. The command takes no lock, and
prints nothing on success unless it has a terminal.`,
		Example: `  kubectl cpjoin etcd snapshot

  # From cron: all that a new machine would need, for the last 14 runs
  kubectl cpjoin etcd snapshot /backup/ --with-pki --keep 14`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if cmd.Flags().Changed("keep") && flags.options.Keep < 1 {
				return errors.New("--keep must be 1 or more; leave it out to keep every snapshot")
			}
			if err := checkOutputAndTimeout(flags.output, flags.timeout); err != nil {
				return err
			}
			if flags.options.Path, err = flags.path(env, args); err != nil {
				return err
			}
			result, err := flags.take(cmd.Context(), env)
			return errors.Join(err, flags.print(env, result, err))
		},
	}
	cmd.Flags().BoolVar(&flags.options.WithPKI, "with-pki", false,
		"Also save the CAs, the service account key, the encryption keys and the configuration, as FILE.pki.tar")
	cmd.Flags().IntVar(&flags.options.Keep, "keep", 0,
		"Of this cluster's snapshots in that directory that were taken with --keep, keep only the newest N")
	cmd.Flags().StringVar(&flags.dir, "snapshot-dir", "", "Where to save it (default ~/.kube/cpjoin/snapshots)")
	cmd.Flags().StringVar(&flags.image, "image", "", helperImageUsage)
	cmd.Flags().StringVarP(&flags.output, "output", "o", "", "Print the result as json or yaml")
	cmd.Flags().DurationVar(&flags.timeout, "timeout", etcdTimeout, "How long it may take")
	cmd.Flags().BoolP("yes", "y", false, "Has no effect: this command asks nothing")
	return cmd
}

func (f *backupFlags) path(env *environment, args []string) (string, error) {
	switch {
	case len(args) == 0:
		return (&snapshotFlags{dir: f.dir}).path(env)
	case f.dir != "":
		return "", errors.New("give a file or --snapshot-dir, not both")
	case args[0] == "" || args[0] == "-":
		return "", errors.New("name a file or a directory: a snapshot is verified on disk")
	}
	if info, err := os.Stat(args[0]); err == nil && info.IsDir() || os.IsPathSeparator(args[0][len(args[0])-1]) {
		return (&snapshotFlags{dir: args[0]}).path(env)
	}
	if name := snapshot.InTheWay(args[0]); name != "" {
		return "", fmt.Errorf("%s exists, and is never overwritten; name a new file, or a directory with --keep", name)
	}
	if err := writable(filepath.Dir(args[0])); err != nil {
		return "", fmt.Errorf("no snapshot can be saved at %s: %w", args[0], err)
	}
	return filepath.Abs(args[0])
}

func (f *backupFlags) take(ctx context.Context, env *environment) (_ *backup.Result, err error) {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	ctx, cancel := context.WithTimeoutCause(ctx, f.timeout, timeoutError(f.timeout))
	defer cancel()
	client, config, err := env.connect(ctx)
	if err != nil {
		return nil, err
	}
	missing, err := cluster.MissingPermissions(ctx, client, operation.LookingPermissions(env.helperNamespace()))
	if err := cmp.Or(err, check.MissingPermissions(missing).Err()); err != nil {
		return nil, err
	}
	out := io.Discard
	if screen.IsTerminal(env.streams.ErrOut) {
		out = env.streams.ErrOut
	}
	session, ctx, err := operation.Open(ctx, client, config, operation.SessionOptions{
		Progress: screen.Of(out).Progress(),
		Helpers: host.Options{
			Namespace: env.helperNamespace(), Image: f.image, Lifetime: f.timeout + time.Minute, ReadOnly: true,
		},
	})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, session.Close(ctx)) }()
	result, err := backup.Take(ctx, session, f.options)
	if alarm := retry.EtcdAlarm(err); alarm != "" {
		err = check.Alarm(alarm).Err()
	}
	if err != nil && result.Path == "" {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	return &result, err
}

func (f *backupFlags) print(env *environment, result *backup.Result, failure error) error {
	if f.output != "" {
		document := backupDocument{documentHeader: headerOf("Snapshot"), Result: result}
		if failure != nil {
			document.Error = failure.Error()
		}
		return printDocument(env.streams.Out, f.output, document)
	}
	if result == nil || !screen.IsTerminal(env.streams.Out) {
		return nil
	}
	lines := operation.SnapshotNotice(result.Path)
	if result.PKI != "" {
		lines = append(lines, "Keys: "+result.PKI, "Whoever has that file owns the cluster.")
	}
	for _, path := range result.Deleted {
		lines = append(lines, "Deleted: "+path)
	}
	screen.Of(env.streams.Out).Lines(lines...)
	return nil
}
