//go:build linux

package lab

import (
	"context"
	"io"
)

// EtcdProgram returns the path of an etcd release, such as "3.5.21", which it builds unless the cache has it.
func EtcdProgram(ctx context.Context, version string, progress io.Writer) (string, error) {
	return etcdBinary(ctx, version, newLogger(progress))
}
