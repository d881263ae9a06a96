package main

import (
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

func TestDryRunFlag(t *testing.T) {
	parse := func(arg string) (bool, error) {
		var flags changeFlags
		set := pflag.NewFlagSet("", pflag.ContinueOnError)
		flags.addTo(set)
		err := set.Parse([]string{arg, "n2"})
		return flags.dryRun, err
	}
	for arg, want := range map[string]bool{
		"--dry-run": true, "--dry-run=true": true, "--dry-run=client": true, "--dry-run=server": true,
		"--yes": false, "--dry-run=false": false, "--dry-run=none": false,
	} {
		if got, err := parse(arg); got != want || err != nil {
			t.Errorf("%s gives %t, %v; want %t", arg, got, err, want)
		}
	}
	for _, arg := range []string{"--dry-run=", "--dry-run=sever"} {
		if _, err := parse(arg); err == nil || !strings.Contains(err.Error(), "give it no value") {
			t.Errorf("%s gives the error %v", arg, err)
		}
	}
}
