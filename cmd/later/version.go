package main

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"
)

// release is set by the linker in a release build.
var release string

// formatVersion falls back to the module version, which "go install" and a build in a Git clone record.
func formatVersion() string {
	name := release
	if build, ok := debug.ReadBuildInfo(); ok && name == "" {
		name = strings.TrimPrefix(build.Main.Version, "v")
	}
	return fmt.Sprintf("%s %s %s/%s", name, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}
