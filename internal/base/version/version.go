// Package version owns the name of this build.
package version

import "runtime/debug"

// release is set by the linker.
var release string

// String returns the release that this binary was built from.
func String() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "dev"
}
