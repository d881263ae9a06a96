package kubeconfig

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"go.yaml.in/yaml/v3"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"
	sigsyaml "sigs.k8s.io/yaml"
)

// Document is a kubeconfig that is edited as YAML, since client-go would drop its comments and the fields
// that it does not know. Config gets each edit too, as the measure of the result.
type Document struct {
	tree yaml.Node
	// Config is what the text means now.
	Config *clientcmdapi.Config
	isJSON bool
}

// Parse reads a file, which may be empty. Its errors finish a sentence about that file.
func Parse(text []byte) (*Document, error) {
	d := &Document{isJSON: json.Valid(text)}
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	err := decoder.Decode(&d.tree)
	if errors.Is(err, io.EOF) {
		return Parse(append(slices.Clip(text), "\napiVersion: v1\nkind: Config\n"...))
	}
	if err == nil {
		d.Config, err = clientcmd.Load(text)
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

func (d *Document) root() *yaml.Node { return d.tree.Content[0] }

// SetCredentials gives a user another client certificate and key.
func (d *Document) SetCredentials(name string, issued *clientcmdapi.AuthInfo) {
	user := d.Config.AuthInfos[name]
	user.ClientCertificate, user.ClientKey = "", ""
	user.ClientCertificateData, user.ClientKeyData = issued.ClientCertificateData, issued.ClientKeyData
	for _, entry := range items(field(d.root(), "users")) {
		named, fields := field(entry, "name"), field(entry, "user")
		if named != nil && named.Value == name && fields != nil {
			// What is no mapping stays as it is, and Text then finds the edit missing.
			_ = kyaml.NewRNode(fields).PipeE(kyaml.Tee(kyaml.Clear("client-certificate")), kyaml.Clear("client-key"))
			set(fields, "client-certificate-data", base64.StdEncoding.EncodeToString(issued.ClientCertificateData))
			set(fields, "client-key-data", base64.StdEncoding.EncodeToString(issued.ClientKeyData))
		}
	}
}

// AddContext adds a cluster, a user and a context of one name. A current context stays.
// A name that is taken gets a number, since every kubeadm cluster's entries have the same names.
func (d *Document) AddContext(wanted string, cluster clientcmdapi.Cluster, issued *clientcmdapi.AuthInfo) error {
	name, has := wanted, d.Config
	for i := 2; has.Clusters[name] != nil || has.AuthInfos[name] != nil || has.Contexts[name] != nil; i++ {
		name = fmt.Sprintf("%s-%d", wanted, i)
	}
	d.Config.Clusters[name], d.Config.AuthInfos[name], d.Config.Contexts[name] = &cluster, issued,
		&clientcmdapi.Context{Cluster: name, AuthInfo: name}
	text, err := clientcmd.Write(*d.Config)
	if err != nil {
		return err
	}
	whole, err := Parse(text)
	if err != nil {
		return err
	}
	for _, key := range []string{"clusters", "contexts", "users"} {
		added := slices.DeleteFunc(items(field(whole.root(), key)), func(entry *yaml.Node) bool {
			return field(entry, "name").Value != name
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
	if d.Config.CurrentContext == "" {
		d.Config.CurrentContext = name
		set(d.root(), "current-context", name)
	}
	return nil
}

// Text returns the edited file, and whether kubectl would read exactly Config from it. YAML anchors can carry an edit
// to other entries.
func (d *Document) Text() (text []byte, exact bool) {
	text, encodeErr := d.encode()
	got, _, err := load(text)
	if encodeErr != nil || err != nil {
		return nil, false
	}
	gotText, gotErr := clientcmd.Write(*got)
	wantText, wantErr := clientcmd.Write(*d.Config)
	return text, gotErr == nil && wantErr == nil && bytes.Equal(gotText, wantText)
}

func (d *Document) encode() ([]byte, error) {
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

func field(mapping *yaml.Node, key string) *yaml.Node {
	if found := kyaml.NewRNode(mapping).Field(key); found != nil {
		return found.Value.YNode()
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
