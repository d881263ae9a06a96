package main

import (
	"context"
	"errors"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/cpjoin/cpjoin/pkg/status"
)

func TestStatusCouldNotTellOnBadInput(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "missing")
	for args, want := range map[string]string{
		"n1":                   "takes no arguments",
		"-o wide":              "json or yaml",
		"--timeout 0":          "positive duration",
		"--ignore-checks nope": "no check named",
		"--frobnicate":         "see 'kubectl cpjoin status --help'",
		"--yes --dry-run":      "reading the kubeconfig",
		"-o json":              `"error": "reading the kubeconfig`,
	} {
		streams, _, stdout, stderr := genericiooptions.NewTestIOStreams()
		code := run(append([]string{"status", "--kubeconfig", missing}, strings.Fields(args)...), streams)
		if code != 2 || !strings.Contains(stdout.String()+stderr.String(), want) {
			t.Errorf("status %s: status %d, stdout %q, stderr %q; want %q", args, code, stdout, stderr, want)
		}
	}
}

func TestWatchPrintsChangesAndNeverAnEmptyList(t *testing.T) {
	a, b := status.Endpoint{Node: "a", Address: "192.0.2.1:6443"}, status.Endpoint{
		Node: "b", Address: "[2001:db8::2]:6443",
	}
	const header = `{"apiVersion":"cpjoin.github.io/v1","kind":"Endpoints","endpoints":[{"node":"a","address":"192.0.2.1:6443"}`
	for format, want := range map[string]string{
		"":     "192.0.2.1:6443\n[2001:db8::2]:6443\n\n192.0.2.1:6443\n\n",
		"json": header + `,{"node":"b","address":"[2001:db8::2]:6443"}]}` + "\n" + header + "]}\n",
	} {
		streams, _, stdout, stderr := genericiooptions.NewTestIOStreams()
		printer := &endpointsPrinter{streams: streams, format: format, watch: true}
		err := errors.Join(
			printer.show(status.Endpoints{Ready: []status.Endpoint{a, b}}, nil),
			printer.show(status.Endpoints{}, status.ErrNoEndpoints),
			printer.show(status.Endpoints{}, status.ErrNoEndpoints),
			printer.show(status.Endpoints{}, context.DeadlineExceeded),
			printer.show(status.Endpoints{Ready: []status.Endpoint{a, b}}, nil),
			printer.show(status.Endpoints{Ready: []status.Endpoint{a}}, nil))
		if err != nil || stdout.String() != want || strings.Count(stderr.String(), "keeping the last list") != 2 {
			t.Errorf("-o %q: error %v, stdout %q, stderr %q", format, err, stdout, stderr)
		}
	}
}
