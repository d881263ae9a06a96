package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/snapshot"
)

// snapshotsDocument is the format of -o json|yaml.
type snapshotsDocument struct {
	documentHeader
	Snapshots []snapshot.Entry `json:"snapshots"`
}

func newSnapshotsCommand(env *environment) *cobra.Command {
	var dir, output string
	cmd := &cobra.Command{
		Use:   "snapshots [DIR]",
		Short: "List the snapshots on this machine",
		Long: `List the snapshots in a directory, oldest first, with the cluster, time,
revision and etcd version of each. A star marks those whose CA your kubeconfig
trusts. It needs no cluster.`,
		Example: `  kubectl cpjoin etcd snapshots`,
		Args:    cobra.MaximumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) (err error) {
			if len(args) > 0 && dir != "" {
				return errors.New("give a directory or --snapshot-dir, not both")
			}
			named := cmp.Or(append(args, dir)...)
			if dir = named; dir == "" {
				dir, err = defaultSnapshotDir()
			}
			if err := cmp.Or(err, checkOutput(output)); err != nil {
				return err
			}
			entries, err := snapshot.List(dir)
			switch {
			case err != nil && (named != "" || !errors.Is(err, fs.ErrNotExist)):
				return err
			case output != "":
				return printDocument(env.streams.Out, output, snapshotsDocument{headerOf("Snapshots"), entries})
			case len(entries) == 0:
				fmt.Fprintf(env.streams.ErrOut, "There is no snapshot in %s.\n", dir)
				return nil
			}
			fmt.Fprintf(env.streams.ErrOut, "In %s:\n", dir)
			return printSnapshots(env.streams.Out, entries, env.trustedCAs())
		},
	}
	cmd.Flags().StringVar(&dir, "snapshot-dir", "", "Where to look (default ~/.kube/cpjoin/snapshots)")
	cmd.Flags().StringVarP(&output, "output", "o", "", "Print the result as json or yaml")
	return cmd
}

// trustedCAs is empty without a kubeconfig.
func (e *environment) trustedCAs() snapshot.Fingerprints {
	config, err := e.kube.ToRESTConfig()
	if err != nil {
		return nil
	}
	config = rest.CopyConfig(config)
	_ = rest.LoadTLSFiles(config)
	return snapshot.FingerprintsOf(config.CAData)
}

func printSnapshots(out io.Writer, entries []snapshot.Entry, current snapshot.Fingerprints) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\tCLUSTER\tCA\tTIME (UTC)\tREVISION\tETCD\tSIZE\tPKI\tFILE")
	for _, entry := range entries {
		star, keys, name := "", "no", filepath.Base(entry.Path)
		if entry.Cluster.CAs.Meet(current) {
			star = "*"
		}
		if entry.PKI != "" {
			keys = "yes"
		}
		if entry.Problem != "" {
			name += " (unreadable: " + entry.Problem + ")"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%d\t%s\t%s\t%s\t%s\n", star, cmp.Or(entry.Cluster.Server, "-"),
			entry.Cluster.CAs, entry.Time.UTC().Format(time.DateTime), entry.Revision, cmp.Or(entry.EtcdVersion, "-"),
			check.Megabytes(entry.Bytes), keys, name)
	}
	return table.Flush()
}
