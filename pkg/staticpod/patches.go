package staticpod

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/cpjoin/cpjoin/pkg/configfile"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

// A node remembers its patches as plain kubeadm patch files, so `kubeadm upgrade node --patches` can use them too.
const (
	StateDir      = kubeadm.KubernetesDir + "/cpjoin"
	PatchesDir    = StateDir + "/patches"
	formatFile    = StateDir + "/format"
	patchesFormat = "1"
)

const kubeletTarget = "kubeletconfiguration"

var (
	patchTargets = []string{
		kubeadm.Etcd, kubeadm.APIServer, kubeadm.ControllerManager, kubeadm.Scheduler, kubeletTarget,
		"corednsdeployment", "kubeproxydaemonset",
	}
	patchName = regexp.MustCompile(
		`^(` + strings.Join(patchTargets, "|") + `)[^.+\n]*(?:\+(strategic|merge|json))?\.(?:yaml|json)$`)
)

// Patches maps the names of kubeadm patch files to their content.
type Patches map[string][]byte

// LoadPatches reads a directory on the workstation. A file that looks like a patch but that kubeadm
// would silently pass over is an error.
func LoadPatches(dir string) (Patches, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, fmt.Errorf("%w; it must be a directory on this workstation", err)
	}
	patches := Patches{}
	for _, entry := range entries {
		name := entry.Name()
		if entry.IsDir() || strings.HasPrefix(name, ".") ||
			!slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name))) {
			continue
		}
		patches[name], err = loadPatch(filepath.Join(dir, name))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", filepath.Join(dir, name), err)
		}
	}
	if len(patches) == 0 {
		return nil, fmt.Errorf("%s holds no patch; %s", dir, namingRule())
	}
	return patches, nil
}

func namingRule() string {
	return "name patches TARGET[suffix][+strategic|+merge|+json].yaml or .json, where TARGET is one of " +
		strings.Join(patchTargets, ", ")
}

func loadPatch(file string) ([]byte, error) {
	match := patchName.FindStringSubmatch(filepath.Base(file))
	if match == nil {
		return nil, errors.New("kubeadm would ignore this file; " + namingRule())
	}
	if info, err := os.Stat(file); err == nil && (!info.Mode().IsRegular() || info.Size() > host.MaxFileSize) {
		return nil, fmt.Errorf("a patch must be an ordinary file of at most %d MiB", host.MaxFileSize>>20)
	}
	raw, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	text := []byte(configfile.Text(raw))
	documents, err := patchDocuments(text)
	for _, document := range documents {
		isList, wantsList := document[0] == '[', match[2] == "json"
		if isList != wantsList || !isList && document[0] != '{' {
			return nil, errors.New("a +json patch must be a list of operations, and any other patch a mapping; " +
				"correct the file or its name")
		}
	}
	return text, err
}

// patchDocuments returns each document that is not empty, as JSON.
func patchDocuments(text []byte) ([][]byte, error) {
	var documents [][]byte
	for document, err := range configfile.Documents(string(text)) {
		if err == nil {
			document, err = yaml.YAMLToJSONStrict(document)
		}
		if err != nil {
			return nil, err
		}
		if string(document) != "null" {
			documents = append(documents, document)
		}
	}
	return documents, nil
}

// RememberedPatches finds a node's patches among files read from StateDir, two levels deep.
func RememberedPatches(files host.Files) (Patches, error) {
	if format := strings.TrimSpace(string(files[formatFile].Data)); files.Has(formatFile) && format != patchesFormat {
		return nil, fmt.Errorf("%s has format %q, which only a newer cpjoin can read", StateDir, format)
	}
	patches := Patches{}
	for _, file := range files.Below(PatchesDir) {
		if name := path.Base(file.Path); file.Kind == host.Regular && patchName.MatchString(name) {
			patches[name] = file.Data
		}
	}
	return patches, nil
}

// Names returns the file names in the order in which kubeadm applies them.
func (p Patches) Names() []string { return slices.Sorted(maps.Keys(p)) }

// Files returns what to write on a node for it to remember the patches.
func (p Patches) Files() []host.File {
	if len(p) == 0 {
		return nil
	}
	files := []host.File{host.NewFile(formatFile, []byte(patchesFormat+"\n"), 0o644)}
	for _, name := range p.Names() {
		files = append(files, host.NewFile(PatchesDir+"/"+name, p[name], 0o600))
	}
	return files
}
