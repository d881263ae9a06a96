package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/labels"
)

// nodeChoiceFlags are shared by the commands that work on all nodes unless told otherwise.
type nodeChoiceFlags struct {
	nodes    []string
	selector string
}

func (f *nodeChoiceFlags) addTo(flags *pflag.FlagSet, verb string) {
	flags.StringSliceVar(&f.nodes, "nodes", nil, verb+" only these nodes (default: all)")
	flags.StringVarP(&f.selector, "selector", "l", "", verb+" only the nodes with these labels")
}

// chosen parses --nodes and --selector.
// It refuses an empty --nodes or --selector, so that an unset shell variable does not choose every node.
func (f *nodeChoiceFlags) chosen(
	flags *pflag.FlagSet, verb string,
) (names []string, selector labels.Selector, err error) {
	switch byName, byLabel := flags.Changed("nodes"), flags.Changed("selector"); {
	case byName && byLabel:
		err = errors.New("--nodes and --selector each choose the nodes; pass only one")
	case byName:
		names, err = nodeNames(f.nodes)
		if err != nil {
			err = fmt.Errorf("--nodes: %w", err)
		}
	case byLabel && strings.TrimSpace(f.selector) == "":
		err = errors.New("--selector is empty; leave it out to " + verb + " every node")
	case byLabel:
		selector, err = labels.Parse(f.selector)
		if err != nil {
			err = fmt.Errorf("--selector: %w", err)
		}
	}
	return names, selector, err
}
