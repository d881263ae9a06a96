package certs

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"slices"

	"go.yaml.in/yaml/v3"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	sigsyaml "sigs.k8s.io/yaml"
)

// document is a kubeconfig that is edited as YAML, since client-go would drop its comments and the fields
// that it does not know. config gets each edit too, as the measure of the result.
type document struct {
	tree   yaml.Node
	config *clientcmdapi.Config
	isJSON bool
}

// parseDocument's errors finish a sentence about the file. They never pass on a parser's, which may quote a key.
func parseDocument(text []byte) (*document, error) {
	d := &document{isJSON: json.Valid(text)}
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	err := decoder.Decode(&d.tree)
	if errors.Is(err, io.EOF) {
		return parseDocument(append(slices.Clip(text), "\napiVersion: v1\nkind: Config\n"...))
	}
	if err == nil {
		d.config, err = clientcmd.Load(text)
	}
	// client-go takes any mapping for a kubeconfig.
	if err != nil ||
		field(d.root(), "kind") == nil && field(d.root(), "clusters") == nil && field(d.root(), "users") == nil {
		return nil, errors.New("is not a kubeconfig")
	}
	if !errors.Is(decoder.Decode(&yaml.Node{}), io.EOF) {
		return nil, errors.New("holds more than one YAML document")
	}
	return d, nil
}

func (d *document) root() *yaml.Node { return d.tree.Content[0] }

func (d *document) setCredentials(name string, issued *clientcmdapi.AuthInfo) {
	user := d.config.AuthInfos[name]
	user.ClientCertificate, user.ClientKey = "", ""
	user.ClientCertificateData, user.ClientKeyData = issued.ClientCertificateData, issued.ClientKeyData
	for _, entry := range items(field(d.root(), "users")) {
		if named, fields := field(entry, "name"), field(entry, "user"); named != nil &&
			named.Value == name && fields != nil {
			remove(fields, "client-certificate")
			remove(fields, "client-key")
			set(fields, "client-certificate-data", base64.StdEncoding.EncodeToString(issued.ClientCertificateData))
			set(fields, "client-key-data", base64.StdEncoding.EncodeToString(issued.ClientKeyData))
		}
	}
}

// addContext adds a cluster, a user and a context of one name. A current context stays.
func (d *document) addContext(name string, cluster clientcmdapi.Cluster, issued *clientcmdapi.AuthInfo) error {
	d.config.Clusters[name], d.config.AuthInfos[name], d.config.Contexts[name] = &cluster, issued,
		&clientcmdapi.Context{Cluster: name, AuthInfo: name}
	text, err := clientcmd.Write(*d.config)
	if err != nil {
		return err
	}
	whole, err := parseDocument(text)
	if err != nil {
		return err
	}
	for _, key := range []string{"clusters", "contexts", "users"} {
		added := where(items(field(whole.root(), key)), func(entry *yaml.Node) bool {
			return field(entry, "name").Value == name
		})
		if field(d.root(), key) == nil {
			set(d.root(), key, "")
		}
		list := field(d.root(), key)
		if len(items(list)) == 0 {
			list.Kind, list.Tag, list.Value, list.Style = yaml.SequenceNode, "", "", 0
		}
		list.Content = append(list.Content, added...)
	}
	if d.config.CurrentContext == "" {
		d.config.CurrentContext = name
		set(d.root(), "current-context", name)
	}
	return nil
}

func (d *document) encode() ([]byte, error) {
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	encoder.CompactSeqIndent()
	if err := errors.Join(encoder.Encode(&d.tree), encoder.Close()); err != nil || !d.isJSON {
		return text.Bytes(), err
	}
	return sigsyaml.YAMLToJSON(text.Bytes())
}

func items(list *yaml.Node) []*yaml.Node {
	if list == nil {
		return nil
	}
	return list.Content
}

func indexOf(mapping *yaml.Node, key string) int {
	for i := 0; mapping.Kind == yaml.MappingNode && i < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return i
		}
	}
	return -1
}

func field(mapping *yaml.Node, key string) *yaml.Node {
	if i := indexOf(mapping, key); i >= 0 {
		return mapping.Content[i+1]
	}
	return nil
}

func set(mapping *yaml.Node, key, value string) {
	node := field(mapping, key)
	if node == nil {
		node = &yaml.Node{}
		mapping.Content = append(mapping.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: key}, node)
	}
	node.Style = 0
	node.SetString(value)
}

func remove(mapping *yaml.Node, key string) {
	if i := indexOf(mapping, key); i >= 0 {
		mapping.Content = slices.Delete(mapping.Content, i, i+2)
	}
}
