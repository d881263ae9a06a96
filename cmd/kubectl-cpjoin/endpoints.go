package main

import "github.com/spf13/cobra"

func newEndpointsCommand(*environment) *cobra.Command {
	return &cobra.Command{Use: "endpoints", Hidden: true}
}
