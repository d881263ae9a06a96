package configfile

import "strings"

// Cluster is a ClusterConfiguration as it is written, on one branch of a template's conditions.
type Cluster struct {
	// Line is that of its kind.
	Line int
	// YAML has no aliases, and has placeholders as strings.
	YAML string
	// Unseen holds the placeholders that may print further fields, by the path that they print into, as "etcd.local".
	Unseen map[string]string
}

// Clusters returns each ClusterConfiguration that Migrate would find, even if it could not convert it.
func Clusters(name string, input []byte) ([]Cluster, []Warning, error) {
	m := migration{name: name, readOnly: true}
	_, _, err := m.runFile(input)
	return m.clusters, m.warnings, err
}

// noteCluster keeps a ClusterConfiguration for a caller that only reads.
func (m *migration) noteCluster(config *value) {
	if !m.readOnly || config.TextAt("kind") != clusterKind {
		return
	}
	unseen := map[string]string{}
	for _, e := range m.expansionsIn(config) {
		unseen[strings.Join(e.owner, ".")] = e.text
	}
	config = config.Clone()
	m.restore(config)
	m.clusters = append(m.clusters, Cluster{m.view.Number(kindLine(config)), config.Flow(), unseen})
}

func (m *migration) restore(v *value) {
	v.Text = m.text.Restore(v.Text)
	for _, e := range v.Entries {
		m.restore(e.Value)
	}
	for _, item := range v.Items {
		m.restore(item)
	}
}
