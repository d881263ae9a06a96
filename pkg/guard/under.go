package guard

import (
	"context"
	_ "embed"

	"github.com/cpjoin/cpjoin/pkg/host"
)

//go:embed under.sh
var underScript string

// Not statusGone, which the script that follows may end with too.
const statusGoneBefore = 113

// Run runs a script that changes protected files, unless the guard has fired.
func (g *Guard) Run(ctx context.Context, change host.Script) error {
	change.Text, change.Args = underScript+change.Text, append([]string{g.name}, change.Args...)
	_, err := g.host.Run(ctx, change)
	return g.firedIf(err, statusGoneBefore)
}

// Write is Host.Write for protected files, unless the guard has fired.
func (g *Guard) Write(ctx context.Context, files ...host.File) error {
	writing, err := host.Writing(files...)
	if err != nil {
		return err
	}
	return g.Run(ctx, writing)
}
