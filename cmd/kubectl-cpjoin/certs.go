package main

import "github.com/spf13/cobra"

func newCertsCommand(*environment) *cobra.Command {
	return &cobra.Command{Use: "certs", Hidden: true}
}
