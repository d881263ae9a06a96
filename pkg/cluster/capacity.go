package cluster

import (
	"context"
	_ "embed"
	"fmt"
	"strconv"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/host"
)

//go:embed capacity.sh
var capacityScript string

// Capacity is what a node has to offer a new kubelet and its files.
type Capacity struct {
	// Dirs has an entry for each directory asked about.
	Dirs     map[string]DiskSpace
	CgroupV1 bool
}

// DiskSpace describes the file system that holds a directory, or would hold it.
type DiskSpace struct {
	// FileSystem is equal for directories that draw on the same space.
	FileSystem, MountPoint string
	// Free is in bytes, without those reserved for root.
	Free int64
}

// InspectCapacity reads a node's cgroup version, and the free space for each directory.
func InspectCapacity(ctx context.Context, on *host.Host, dirs ...string) (Capacity, error) {
	output, err := on.Run(ctx, host.Script{Name: "inspect-room", Text: capacityScript, Args: dirs})
	if err != nil {
		return Capacity{}, err
	}
	capacity, err := parseCapacity(string(output), dirs)
	if err != nil {
		return Capacity{}, fmt.Errorf("reading the free space on %s: %w", on.Node, err)
	}
	return capacity, nil
}

func parseCapacity(output string, dirs []string) (Capacity, error) {
	lines := strings.Split(strings.TrimSpace(output), "\n")
	if len(lines) != 1+len(dirs) {
		return Capacity{}, fmt.Errorf("got %q for %d directories", output, len(dirs))
	}
	capacity := Capacity{Dirs: map[string]DiskSpace{}, CgroupV1: lines[0] == "v1"}
	for i, line := range lines[1:] {
		free, rest, _ := strings.Cut(line, " ")
		fileSystem, mountPoint, _ := strings.Cut(rest, " ")
		kibibytes, err := strconv.ParseInt(free, 10, 64)
		if err != nil {
			return Capacity{}, fmt.Errorf("df says %q of %s", line, dirs[i])
		}
		capacity.Dirs[dirs[i]] = DiskSpace{FileSystem: fileSystem, MountPoint: mountPoint, Free: kibibytes << 10}
	}
	return capacity, nil
}
