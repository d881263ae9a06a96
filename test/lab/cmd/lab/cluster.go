//go:build linux

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/cpjoin/cpjoin/test/lab"
)

func buildCommand() *cobra.Command {
	var (
		coreDNS, machine bool
		containerd       string
		etcd             []string
	)
	cmd := &cobra.Command{
		Use:   "build [VERSION...]",
		Short: "Fetch and build what those Kubernetes versions need (default " + lab.DefaultVersion + ")",
		RunE: func(cmd *cobra.Command, versions []string) error {
			if len(versions) == 0 {
				versions = []string{lab.DefaultVersion}
			}
			for _, version := range versions {
				if err := lab.Build(cmd.Context(), version, cmd.ErrOrStderr()); err != nil {
					return err
				}
			}
			for _, version := range etcd {
				if err := lab.BuildEtcd(cmd.Context(), version, cmd.ErrOrStderr()); err != nil {
					return err
				}
			}
			if machine {
				if err := lab.BuildMachine(cmd.Context(), cmd.ErrOrStderr()); err != nil {
					return err
				}
			}
			if containerd != "" {
				if _, err := lab.Containerd(cmd.Context(), containerd, cmd.ErrOrStderr()); err != nil {
					return err
				}
			}
			if coreDNS {
				return lab.BuildCoreDNS(cmd.Context(), cmd.ErrOrStderr())
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&coreDNS, "coredns", false, "build CoreDNS too")
	cmd.Flags().BoolVar(&machine, "machine", false, "fetch QEMU and a whole machine's system too")
	cmd.Flags().StringVar(&containerd, "containerd", "", "build this `VERSION` of containerd 2 too")
	cmd.Flags().StringSliceVar(&etcd, "etcd", nil, "build these `VERSIONS` of etcd too")
	return cmd
}

func upCommand() *cobra.Command {
	var options lab.Options
	cmd := &cobra.Command{
		Use:   "up",
		Short: "Start a cluster whose control plane is n1",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			options.Log = cmd.ErrOrStderr()
			_, err := lab.Up(cmd.Context(), options)
			return err
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&options.Version, "version", lab.DefaultVersion, "Kubernetes version")
	flags.IntVar(&options.ControlPlanes, "control-planes", 1, "number of control-plane nodes, from n1 on")
	flags.IntVar(&options.Workers, "workers", 0, "number of workers, after those")
	flags.BoolVar(&options.CoreDNS, "coredns", false, "install kubeadm's DNS add-on")
	flags.StringSliceVar(&options.Images, "images", nil, "other Kubernetes `VERSIONS` whose images every node gets")
	flags.StringSliceVar(&options.EtcdImages, "etcd-images", nil, "other etcd `VERSIONS` whose images every node gets")
	flags.BoolVar(&options.IPv6, "ipv6", false, "use only IPv6")
	flags.BoolVar(&options.DualStack, "dual-stack", false, "use both address families")
	flags.IntVar(&options.Machine, "machine", 0, "make node `N` a whole machine, under QEMU")
	flags.BoolVar(&options.SELinux, "selinux", false, "give that machine SELinux in place of AppArmor")
	flags.BoolVar(&options.ExternalEtcd, "external-etcd", false, "run etcd on the workstation")
	flags.BoolVar(&options.ExternalCA, "external-ca", false, "keep the CAs' keys off the nodes")
	flags.BoolVar(&options.NoEndpoint, "no-endpoint", false, "leave controlPlaneEndpoint unset")
	flags.StringVar(&options.ClusterConfiguration, "cluster-configuration", "",
		"`YAML` to merge into the ClusterConfiguration")
	flags.StringVar(&options.KubeletConfiguration, "kubelet-configuration", "",
		"`YAML` to merge into the KubeletConfiguration")
	return cmd
}

func downCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "down",
		Short: "Remove the cluster, and keep what was built",
		Args:  cobra.NoArgs,
		RunE:  func(*cobra.Command, []string) error { return lab.Down() },
	}
}

func wsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ws COMMAND...",
		Short: "Run a command on the workstation, with kubectl and the admin's kubeconfig",
		Args:  cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, argv []string) error {
			cluster, err := lab.Attach()
			if err != nil {
				return err
			}
			self, err := os.Executable()
			if err != nil {
				return err
			}
			// The Makefile builds the plugin beside this program.
			if err := os.Setenv("PATH", filepath.Dir(self)+":"+os.Getenv("PATH")); err != nil {
				return err
			}
			return become(cluster.Command(cmd.Context(), argv[0], argv[1:]...))
		},
	}
	cmd.Flags().SetInterspersed(false)
	return cmd
}

// become replaces this process with cmd, which so gets the terminal, the signals and the last word on the exit code.
func become(cmd *exec.Cmd) error {
	if cmd.Err != nil {
		return cmd.Err
	}
	if cmd.Env == nil {
		cmd.Env = os.Environ()
	}
	return syscall.Exec(cmd.Path, cmd.Args, cmd.Env)
}
