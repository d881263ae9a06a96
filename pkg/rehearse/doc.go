// Package rehearse shows, while everything still runs, that a kubelet or a static pod would start again, and as the
// same thing. A process that runs proves only what was true when it started. Nothing here changes a node.
package rehearse
