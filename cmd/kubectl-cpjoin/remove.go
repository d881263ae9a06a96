package main

import "github.com/spf13/cobra"

func newRemoveCommand(*environment) *cobra.Command {
	return &cobra.Command{Use: "remove", Hidden: true}
}
