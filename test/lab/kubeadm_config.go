//go:build linux

package lab

import (
	"bytes"
	"fmt"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"sigs.k8s.io/yaml"
)

// InitConfigPath is the file on n1 that kubeadm init was given.
const InitConfigPath = "/root/init.yaml"

// initConfig returns what kubeadm init is given on that node.
// A certificatesDir that is not empty overrides the cluster's.
func (c *Cluster) initConfig(node *Node, certificatesDir string) ([]byte, error) {
	options := c.record.Options
	var cluster []string
	if !options.NoEndpoint {
		cluster = append(cluster, fmt.Sprintf("controlPlaneEndpoint: %q", c.LoadBalancer()))
	}
	if options.ExternalEtcd {
		cluster = append(cluster, c.externalEtcdConfig())
	}
	cluster = append(cluster, options.ClusterConfiguration)
	if certificatesDir != "" {
		cluster = append(cluster, fmt.Sprintf("certificatesDir: %q", certificatesDir))
	}
	var documents [][]byte
	for _, part := range []struct {
		kind    string
		patches []string
	}{
		{"InitConfiguration", nil},
		{"ClusterConfiguration", cluster},
		{"KubeletConfiguration", []string{options.KubeletConfiguration}},
		{"KubeProxyConfiguration", nil},
	} {
		document, err := c.configDocument(part.kind, node, part.patches...)
		if err != nil {
			return nil, err
		}
		documents = append(documents, document)
	}
	return bytes.Join(documents, []byte("---\n")), nil
}

// configDocument renders files/kubeadm/KIND.yaml and merges the patches into it.
func (c *Cluster) configDocument(kind string, node *Node, patches ...string) ([]byte, error) {
	data := c.facts()
	data.Node = node
	document, err := render("files/kubeadm/"+kind+".yaml", data)
	if err != nil {
		return nil, err
	}
	document, err = yaml.YAMLToJSON(document)
	if err != nil {
		return nil, err
	}
	for _, patch := range patches {
		fields, err := yaml.YAMLToJSONStrict([]byte(patch))
		if err != nil {
			return nil, fmt.Errorf("the extra %s is not YAML: %w", kind, err)
		}
		if string(fields) == "null" {
			continue
		}
		if !bytes.HasPrefix(fields, []byte("{")) {
			return nil, fmt.Errorf("the extra %s must be a YAML mapping of fields to values, not %s", kind, fields)
		}
		document, err = jsonpatch.MergePatch(document, fields)
		if err != nil {
			return nil, fmt.Errorf("merging the extra %s: %w", kind, err)
		}
	}
	return yaml.JSONToYAML(document)
}
