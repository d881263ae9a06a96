package operation

// SnapshotNotice is the line that tells where a snapshot was saved, if one was.
func SnapshotNotice(path string) []string {
	if path == "" {
		return nil
	}
	return []string{"etcd snapshot: " + path, "It holds the cluster's Secrets: keep it safe, or delete it."}
}
