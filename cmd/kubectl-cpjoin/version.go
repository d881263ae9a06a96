package main

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

// buildVersion is set by `make dist`. Other builds go by what the Go toolchain has recorded.
var buildVersion string

type versionDocument struct {
	documentHeader
	Version          string `json:"version"`
	Commit           string `json:"commit,omitempty"`
	GoVersion        string `json:"goVersion"`
	Platform         string `json:"platform"`
	OldestKubernetes string `json:"oldestKubernetes"`
	NewestKubernetes string `json:"newestKubernetes"`
}

func newVersionCommand(env *environment) *cobra.Command {
	var output string
	cmd := &cobra.Command{
		Use: "version", Short: "Show this build, and the Kubernetes versions it supports", Args: cobra.NoArgs,
		Example: "  kubectl cpjoin version -o json",
		RunE: func(*cobra.Command, []string) error {
			if err := checkOutput(output); err != nil {
				return err
			}
			build := thisBuild()
			if output != "" {
				return printDocument(env.streams.Out, output, build)
			}
			_, err := fmt.Fprintf(env.streams.Out, "cpjoin %s, commit %s, %s on %s\nKubernetes %s to %s\n",
				build.Version, cmp.Or(build.Commit, "unknown"), build.GoVersion, build.Platform, build.OldestKubernetes,
				build.NewestKubernetes)
			return err
		},
	}
	cmd.Flags().StringVarP(&output, "output", "o", "", "Print the result as json or yaml")
	return cmd
}

func thisBuild() versionDocument {
	build := versionDocument{
		documentHeader: headerOf("Version"), Version: buildVersion, GoVersion: runtime.Version(),
		Platform:         runtime.GOOS + "/" + runtime.GOARCH,
		OldestKubernetes: fmt.Sprint("1.", kubeadm.OldestMinor),
		NewestKubernetes: fmt.Sprint("1.", kubeadm.NewestMinor),
	}
	if info, recorded := debug.ReadBuildInfo(); recorded {
		build.Version = cmp.Or(build.Version, info.Main.Version)
		for _, setting := range info.Settings {
			if setting.Key == "vcs.revision" {
				build.Commit = setting.Value
			}
		}
	}
	build.Version = cmp.Or(build.Version, "(devel)")
	return build
}
