package skills

import (
	"embed"
	"iter"
)

//go:embed starters
var starters embed.FS

// Starters returns the skills that come with Heddle.
func Starters() iter.Seq[Found] { return Walk(Source{FS: starters, Start: "starters"}) }
