package main

import "github.com/spf13/cobra"

func newVersionCommand(*environment) *cobra.Command {
	return &cobra.Command{Use: "version", Hidden: true}
}
