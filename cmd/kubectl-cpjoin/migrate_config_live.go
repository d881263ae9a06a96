package main

import (
	"context"
	"fmt"

	"github.com/spf13/pflag"

	"github.com/cpjoin/cpjoin/pkg/migrate"
	"github.com/cpjoin/cpjoin/pkg/operation"
)

// liveMigration is migrate-config without -f.
type liveMigration struct {
	changeFlags
	snapshot snapshotFlags
	choice   nodeChoiceFlags
	parallel int
}

func (l *liveMigration) addFlags(flags *pflag.FlagSet) {
	l.addTo(flags)
	l.snapshot.addTo(flags)
	l.choice.addTo(flags, "Migrate")
	flags.IntVar(&l.parallel, "parallel", 5, "How many workers to migrate at once")
}

func (l *liveMigration) migrate(ctx context.Context, env *environment, flags *pflag.FlagSet) error {
	options, err := l.options(env, flags)
	if err != nil {
		return err
	}
	return l.run(ctx, env, change{
		kind: "ConfigMigration", permissions: migrate.Permissions(),
		propose: func(ctx context.Context, session *operation.Session) (*operation.Proposal, error) {
			return migrate.Propose(ctx, session, options)
		},
	})
}

func (l *liveMigration) options(env *environment, flags *pflag.FlagSet) (options migrate.Options, err error) {
	options.Parallel = l.parallel
	if l.parallel < 1 {
		return options, fmt.Errorf("--parallel must be at least 1, not %d", l.parallel)
	}
	options.Nodes, options.Selector, err = l.choice.chosen(flags, "migrate")
	if err != nil {
		return options, err
	}
	options.SnapshotPath, err = l.snapshot.path(env)
	return options, err
}
