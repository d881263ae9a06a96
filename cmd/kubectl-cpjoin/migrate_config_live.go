package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/cpjoin/cpjoin/pkg/migrate"
	"github.com/cpjoin/cpjoin/pkg/operation"
)

// liveMigration is migrate-config without -f.
type liveMigration struct {
	changeFlags
	snapshot snapshotFlags
	nodes    []string
	selector string
	parallel int
}

func (l *liveMigration) addFlags(flags *pflag.FlagSet) {
	l.addTo(flags)
	l.snapshot.addTo(flags)
	flags.StringSliceVar(&l.nodes, "nodes", nil, "Migrate only these nodes (default: all)")
	flags.StringVarP(&l.selector, "selector", "l", "", "Migrate only the nodes with these labels")
	flags.IntVar(&l.parallel, "parallel", 5, "How many workers to migrate at once")
}

func (l *liveMigration) migrate(ctx context.Context, env *environment, flags *pflag.FlagSet) error {
	options, err := l.options(flags)
	if err != nil {
		return err
	}
	return l.run(ctx, env, change{
		kind: "ConfigMigration", command: "kubectl cpjoin migrate-config", permissions: migrate.Permissions(),
		propose: func(ctx context.Context, session *operation.Session) (*operation.Proposal, error) {
			return migrate.Propose(ctx, session, options)
		},
	})
}

// options refuses an empty --nodes or --selector, so that an unset shell variable does not choose every node.
func (l *liveMigration) options(flags *pflag.FlagSet) (options migrate.Options, err error) {
	if options.Parallel = l.parallel; l.parallel < 1 {
		return options, fmt.Errorf("--parallel must be at least 1, not %d", l.parallel)
	}
	switch byName, byLabel := flags.Changed("nodes"), flags.Changed("selector"); {
	case byName && byLabel:
		return options, errors.New("--nodes and --selector each choose the nodes; pass only one")
	case byName:
		if options.Nodes, err = nodeNames(l.nodes); err != nil {
			return options, fmt.Errorf("--nodes: %w", err)
		}
	case byLabel && strings.TrimSpace(l.selector) == "":
		return options, errors.New("--selector is empty; leave it out to migrate every node")
	case byLabel:
		if options.Selector, err = labels.Parse(l.selector); err != nil {
			return options, fmt.Errorf("--selector: %w", err)
		}
	}
	options.SnapshotPath, err = l.snapshot.path()
	return options, err
}
