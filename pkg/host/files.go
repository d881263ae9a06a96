package host

import (
	"bytes"
	"context"
	_ "embed"
	"encoding/base64"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
)

var (
	//go:embed scripts/read.sh
	readScript string
	//go:embed scripts/write.sh
	writeScript string
)

// MaxFileSize is the size past which Read leaves a file's content out.
const MaxFileSize = 4 << 20

// Kind is a file's type, after symbolic links are followed.
type Kind string

// The kinds of file.
const (
	Regular   Kind = "regular"
	Directory Kind = "directory"
	// Special is a socket, a pipe or a device.
	Special Kind = "special"
)

// File is a file or directory on a node.
type File struct {
	Path     string
	Kind     Kind
	Mode     fs.FileMode
	UID, GID int
	Size     int64
	Data     []byte
}

// NewFile is a regular file that root owns.
func NewFile(path string, data []byte, mode fs.FileMode) File {
	return File{Path: path, Kind: Regular, Mode: mode, Size: int64(len(data)), Data: data}
}

// Files maps paths to the files that exist.
type Files map[string]File

// Has reports whether the path exists.
func (f Files) Has(path string) bool {
	_, exists := f[path]
	return exists
}

// Below returns the entries under a directory, sorted by path.
func (f Files) Below(dir string) []File {
	var entries []File
	for _, name := range slices.Sorted(maps.Keys(f)) {
		if strings.HasPrefix(name, strings.TrimSuffix(dir, "/")+"/") {
			entries = append(entries, f[name])
		}
	}
	return entries
}

// Read returns those of the paths that exist, and their entries down to the given depth.
func (h *Host) Read(ctx context.Context, depth int, paths ...string) (Files, error) {
	return h.read(ctx, MaxFileSize, depth, paths)
}

// List is Read without the files' content.
func (h *Host) List(ctx context.Context, depth int, paths ...string) (Files, error) {
	return h.read(ctx, -1, depth, paths)
}

// ReadFile returns the content of one file, or an error that wraps fs.ErrNotExist.
func (h *Host) ReadFile(ctx context.Context, path string) ([]byte, error) {
	files, err := h.Read(ctx, 0, path)
	if err == nil && files[path].Kind != Regular {
		err = fmt.Errorf("%s on %s: %w", path, h.Node, fs.ErrNotExist)
	}
	return files[path].Data, err
}

// FreeBytes returns the space that is left on the file system of a directory.
func (h *Host) FreeBytes(ctx context.Context, dir string) (int64, error) {
	output, err := h.Run(ctx, Script{Name: "free-bytes", Text: `stat -f -c '%a %S' -- "$1"`, Args: []string{dir}})
	var blocks, size int64
	if err == nil {
		_, err = fmt.Sscan(string(output), &blocks, &size)
	}
	return blocks * size, err
}

// RealPaths maps paths on a node to what they are with every symbolic link followed.
type RealPaths map[string]string

// Resolve follows the links in paths, which need not exist.
func (h *Host) Resolve(ctx context.Context, paths ...string) (RealPaths, error) {
	if len(paths) == 0 {
		return nil, nil
	}
	output, err := h.Command(ctx, append([]string{"readlink", "-mz", "--"}, paths...)...)
	if err != nil {
		return nil, err
	}
	resolved := strings.Split(strings.TrimSuffix(string(output), "\x00"), "\x00")
	if len(resolved) != len(paths) {
		return nil, fmt.Errorf("readlink on %s answered for %d of %d paths", h.Node, len(resolved), len(paths))
	}
	found := RealPaths{}
	for i, name := range paths {
		found[name] = resolved[i]
	}
	return found, nil
}

func (h *Host) read(ctx context.Context, limit, depth int, paths []string) (Files, error) {
	if len(paths) == 0 {
		return Files{}, nil
	}
	output, err := h.Run(ctx, Script{
		Name: "read-files",
		Text: readScript,
		Args: append([]string{strconv.Itoa(limit), strconv.Itoa(depth)}, paths...),
	})
	if err != nil {
		return nil, err
	}
	return parseFiles(output)
}

func parseFiles(output []byte) (Files, error) {
	files := Files{}
	for line := range strings.Lines(string(output)) {
		var (
			file File
			name string
		)
		cut := strings.LastIndexByte(line, ' ') + 1
		// The line may hold a key, so errors never quote it.
		if _, err := fmt.Sscanf(line[:cut], "%s %o %d %d %d %s",
			&file.Kind, &file.Mode, &file.UID, &file.GID, &file.Size, &name); err != nil {
			return nil, fmt.Errorf("reading a file listing: %w", err)
		}
		decoded, err := base64.StdEncoding.DecodeString(name)
		if err != nil {
			return nil, fmt.Errorf("reading a file name: %w", err)
		}
		file.Path = string(decoded)
		file.Data, err = base64.StdEncoding.DecodeString(line[cut:])
		if err != nil {
			return nil, fmt.Errorf("reading %s: %w", file.Path, err)
		}
		files[file.Path] = file
	}
	return files, nil
}

// Write writes files and makes directories, in order. Each file appears whole or not at all, and one that
// exists keeps its mode, owner and SELinux label. The content travels on standard input.
func (h *Host) Write(ctx context.Context, files ...File) error {
	writing, err := Writing(files...)
	if err != nil || len(files) == 0 {
		return err
	}
	_, err = h.Run(ctx, writing)
	return err
}

// Writing is the script that Write runs.
func Writing(files ...File) (Script, error) {
	stream, err := encodeFiles(files)
	return Script{Name: "write-files", Text: writeScript, Stdin: stream}, err
}

func encodeFiles(files []File) ([]byte, error) {
	var stream bytes.Buffer
	for _, file := range files {
		if !path.IsAbs(file.Path) || strings.Contains(file.Path, "\n") {
			return nil, fmt.Errorf("cannot write %q: a path must be absolute and on one line", file.Path)
		}
		fmt.Fprintf(&stream, "%s %o %d %d %d\n%s\n", file.Kind, uint32(file.Mode), file.UID, file.GID,
			len(file.Data), file.Path)
		stream.Write(file.Data)
	}
	stream.WriteString("end\n")
	return stream.Bytes(), nil
}
