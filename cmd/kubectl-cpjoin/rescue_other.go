//go:build !linux

package main

import (
	"context"
	"errors"
)

func (*rescueFlags) rescue(context.Context, *environment) error {
	return errors.New("rescue runs on a control-plane machine itself; copy cpjoin's Linux binary there")
}
