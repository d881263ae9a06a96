package main

import (
	"errors"
	"strconv"
)

// dryRunFlag is a boolean that also takes the words of kubectl's own --dry-run.
type dryRunFlag bool

func (f *dryRunFlag) Set(text string) error {
	on, err := strconv.ParseBool(text)
	switch {
	case text == "client", text == "server":
		on = true
	case err != nil && text != "none":
		return errors.New("give it no value; true, client and server mean the same, and false and none turn it off")
	}
	*f = dryRunFlag(on)
	return nil
}

func (f *dryRunFlag) String() string { return strconv.FormatBool(bool(*f)) }

// Type and IsBoolFlag make the help show a plain switch.
func (*dryRunFlag) Type() string     { return "bool" }
func (*dryRunFlag) IsBoolFlag() bool { return true }
