package join

// Result is the command's part of -o json|yaml.
type Result struct {
	Nodes []*NodeResult `json:"nodes"`
	// Backends are the lines that haproxy static pods get.
	Backends []Backend `json:"backends,omitempty"`
	// Snapshot is the file that was saved, if one was.
	Snapshot string `json:"snapshot,omitempty"`
}

// Status is where a node stands when the command ends.
type Status string

// The statuses.
const (
	// Planned is a worker that was not touched.
	Planned Status = "planned"
	// Unchanged was a control-plane node already.
	Unchanged Status = "unchanged"
	Promoted  Status = "promoted"
	// Undone is a worker again after a failure.
	Undone Status = "undone"
	// Unfinished is part way; the same command carries on.
	Unfinished Status = "unfinished"
)

// NodeResult is what a node gets.
type NodeResult struct {
	Name        string `json:"name"`
	Status      Status `json:"status"`
	APIEndpoint string `json:"apiEndpoint,omitempty"`
	// Labels and Taint are those that are added.
	Labels []string `json:"labels,omitempty"`
	Taint  string   `json:"taint,omitempty"`
	// Withheld are those that its peers have, but that it does not get.
	Withheld []Withheld `json:"withheld,omitempty"`
	// IntolerantPods keep running, but could not be scheduled on the node again.
	IntolerantPods []string       `json:"intolerantPods,omitempty"`
	LoadBalancers  []LoadBalancer `json:"loadBalancers,omitempty"`
	Patches        []Patch        `json:"patches,omitempty"`
	Edits          []Edit         `json:"edits,omitempty"`
	Files          []CarriedFile  `json:"files,omitempty"`
	StaticPods     []CarriedFile  `json:"staticPods,omitempty"`
}

// Backend is a line that is added to an haproxy configuration on a node.
type Backend struct {
	Node string `json:"node"`
	Path string `json:"path"`
	Line string `json:"line"`
}

// Withheld is a taint or label that would have done harm. Flag asks for it all the same.
type Withheld struct {
	Mark   string `json:"mark"`
	Reason string `json:"reason"`
	Flag   string `json:"flag"`
}

// LoadBalancer is a Service whose balancer will stop sending to the node.
type LoadBalancer struct {
	Service string `json:"service"`
	// LosesPods means that its pods on the node get no more outside traffic.
	LosesPods bool `json:"losesPods"`
}

// Patch is a patch file. From is the peer that remembered it, or empty for the user's.
type Patch struct {
	Name string `json:"name"`
	From string `json:"from,omitempty"`
}

// Edit is a peer's hand edit, described for people.
type Edit struct {
	Component string `json:"component"`
	Change    string `json:"change"`
	From      string `json:"from"`
}

// CarriedFile is a path that is copied from a peer.
type CarriedFile struct {
	Path string `json:"path"`
	From string `json:"from"`
}
