package main

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

func describeMachine(dir string) (string, error) {
	disk, err := detectFileSystem(dir)
	if err != nil {
		return "", err
	}
	var info unix.Sysinfo_t
	if err := unix.Sysinfo(&info); err != nil {
		return "", err
	}
	var names unix.Utsname
	if err := unix.Uname(&names); err != nil {
		return "", err
	}
	return fmt.Sprintf("%s, %d cores, %.0f GB, %s, Linux %s, %s",
		readCPUModel(), runtime.NumCPU(), float64(info.Totalram)*float64(info.Unit)/1e9, disk,
		unix.ByteSliceToString(names.Release[:]), runtime.Version()), nil
}

func readCPUModel() string {
	cpuinfo, _ := os.ReadFile("/proc/cpuinfo") // on error, fall back to GOARCH
	if model := regexp.MustCompile(`model name\s*: (.+)`).FindSubmatch(cpuinfo); model != nil {
		return string(model[1])
	}
	return runtime.GOARCH
}

var peerModules = []string{
	"github.com/nats-io/nats-server/v2", "maragu.dev/goqite", "github.com/riverqueue/river", "github.com/hibiken/asynq",
	"github.com/ThreeDotsLabs/watermill", "github.com/twmb/franz-go", "github.com/twmb/franz-go/pkg/kfake",
}

// describeVersions lists the versions of the peers' modules and of the selected systems' servers.
// It fails if one of those servers is not installed.
func describeVersions(ctx context.Context, selected []system) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, versionQueryTimeout)
	defer cancel()
	var versions []string
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, module := range build.Deps {
			if slices.Contains(peerModules, module.Path) {
				versions = append(versions, module.Path+" "+module.Version)
			}
		}
	}
	for _, s := range selected {
		if s.server == nil || isOnKafka(s) { // the fake Kafka broker is one of peerModules
			continue
		}
		program, err := s.server.findProgram()
		if err != nil {
			return "", fmt.Errorf("%w; or leave %s out with -systems", err, s.name)
		}
		banner, err := newCommand(ctx, program, "--version").Output()
		if err != nil {
			return "", fmt.Errorf("%s --version: %w", program, err)
		}
		versions = append(versions, string(regexp.MustCompile(`^[^0-9]*[0-9.]*`).Find(banner)))
	}
	return strings.Join(slices.Compact(versions), ", "), nil
}
