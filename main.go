// Heddle runs a graph of coding-agent tasks across build machines.
package main

import (
	"os"
	_ "time/tzdata" // A trigger's time zone must not depend on what a controller's host has installed.

	"github.com/heddle-run/heddle/internal/ui/cli"
)

func main() { os.Exit(cli.Main()) }
