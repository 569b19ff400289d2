// Heddle runs a graph of coding-agent tasks across build machines.
package main

import (
	"os"

	"github.com/heddle-run/heddle/internal/ui/cli"
)

func main() { os.Exit(cli.Main()) }
