package main

import (
	"bufio"
	"context"
	"fmt"
	"strings"

	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/cpjoin/cpjoin/pkg/screen"
)

func confirm(ctx context.Context, streams genericiooptions.IOStreams, untouched string) error {
	if !screen.IsTerminal(streams.In) {
		return fmt.Errorf("%s, because there is no terminal to ask on; pass --yes to go ahead", untouched)
	}
	fmt.Fprint(streams.ErrOut, "Go ahead? [y/N] ")
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(streams.In).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case answer := <-answers:
		if answer != "y" && answer != "yes" {
			return fmt.Errorf("%s, as you chose", untouched)
		}
		return nil
	}
}
