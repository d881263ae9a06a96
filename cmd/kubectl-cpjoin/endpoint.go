package main

import "github.com/spf13/cobra"

func newEndpointCommand(*environment) *cobra.Command {
	return &cobra.Command{Use: "endpoint", Hidden: true}
}
