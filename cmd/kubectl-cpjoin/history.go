package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/cpjoin/cpjoin/pkg/operation"
)

const historyTimeout = 30 * time.Second

// historyDocument is the format of -o json|yaml.
type historyDocument struct {
	documentHeader
	Runs []operation.PastRun `json:"runs"`
}

func newHistoryCommand(env *environment) *cobra.Command {
	var output string
	cmd := &cobra.Command{
		Use:   "history",
		Short: "List the last runs that changed the cluster",
		Long: `List the last 100 runs that began to change the cluster, oldest first: when, by
which Kubernetes user, the command, its nodes, how it ended, and where it saved
its etcd snapshot.`,
		Example: `  kubectl cpjoin history
  kubectl cpjoin history -o json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := checkOutput(output); err != nil {
				return err
			}
			runs, err := readHistory(cmd.Context(), env)
			switch {
			case err != nil:
				return err
			case output != "":
				return printDocument(env.streams.Out, output, historyDocument{headerOf("History"), runs})
			case len(runs) == 0:
				fmt.Fprintln(env.streams.ErrOut, "No run has been recorded in this cluster.")
				return nil
			}
			return printHistory(env.streams.Out, runs)
		},
	}
	cmd.Flags().StringVarP(&output, "output", "o", "", "Print the result as json or yaml")
	return cmd
}

func readHistory(ctx context.Context, env *environment) ([]operation.PastRun, error) {
	ctx, cancel := context.WithTimeout(ctx, historyTimeout)
	defer cancel()
	client, config, err := env.connect(ctx)
	if err != nil {
		return nil, err
	}
	// Only the lock tells a run that is under way from one that was killed.
	lock, err := operation.ReadLock(ctx, client, config)
	if apierrors.IsForbidden(err) {
		return nil, fmt.Errorf("%w; deploy/rbac.yaml has the rights that cpjoin needs", err)
	} else if err != nil {
		return nil, fmt.Errorf("reading the lock: %w", err)
	}
	live := ""
	if lock != nil && !lock.Abandoned {
		live = lock.Holder
	}
	return operation.ReadHistory(ctx, client, live)
}

func printHistory(out io.Writer, runs []operation.PastRun) error {
	const nodesShown = 4
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "STARTED (UTC)\tTOOK\tUSER\tOUTCOME\tNODES\tCOMMAND")
	for _, run := range runs {
		took, shown := "-", min(len(run.Nodes), nodesShown)
		if !run.Ended.IsZero() {
			took = run.Ended.Sub(run.Started).String()
		}
		nodes := strings.Join(run.Nodes[:shown], ",")
		if more := len(run.Nodes) - shown + run.MoreNodes; more > 0 {
			nodes += fmt.Sprintf(",+%d", more)
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\n", run.Started.UTC().Format(time.DateTime), took, run.User,
			run.Outcome, cmp.Or(nodes, "-"), strings.TrimPrefix(run.Command, "kubectl cpjoin "))
		if run.Snapshot != "" {
			fmt.Fprintf(table, "\t\t\t\t\t  snapshot: %s\n", run.Snapshot)
		}
	}
	return table.Flush()
}
