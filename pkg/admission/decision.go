// Package admission holds the webhook's rules as pure functions from objects to a Decision.
// The admission server and its sweep both act on them.
package admission

import "fmt"

// Mode says how far the rules may go.
type Mode string

// The modes.
const (
	// Enforce repairs and denies, but never denies a kubelet its own mirror pod.
	Enforce Mode = "enforce"
	// Strict also denies a mirror pod whose annotation is unusable and cannot be derived,
	// or whose creator is not its node.
	Strict Mode = "strict"
	// Audit changes nothing and denies nothing. It reports what Enforce would do.
	Audit Mode = "audit"
)

// Removal says when a Node's CRI-socket annotation is removed.
type Removal string

// The choices of Removal.
const (
	RemoveVerified Removal = "verified"
	RemoveAlways   Removal = "always"
	RemoveNever    Removal = "never"
)

// Policy is the admin's choice of behaviour. Its methods are the rules.
type Policy struct {
	Mode    Mode
	Removal Removal
}

// Validate rejects an unknown Mode or Removal.
func (p Policy) Validate() error {
	if p.Mode != Enforce && p.Mode != Strict && p.Mode != Audit {
		return fmt.Errorf("unknown mode %q: use %s, %s or %s", p.Mode, Enforce, Strict, Audit)
	}
	if p.Removal != RemoveVerified && p.Removal != RemoveAlways && p.Removal != RemoveNever {
		return fmt.Errorf("unknown CRI-socket removal %q: use %s, %s or %s", p.Removal, RemoveVerified,
			RemoveAlways, RemoveNever)
	}
	return nil
}

// Reason names what a rule found. It is the reason of an Event and a label on a metric.
type Reason string

// The reasons.
const (
	EndpointRepaired      Reason = "EndpointRepaired"
	EndpointDiffers       Reason = "EndpointDiffers"
	EndpointUnderivable   Reason = "EndpointUnderivable"
	EndpointCorrupted     Reason = "EndpointCorrupted"
	LabelsRemoved         Reason = "LabelsRemoved"
	ImpostorPod           Reason = "ImpostorPod"
	CRISocketRemoved      Reason = "CRISocketRemoved"
	CRISocketKept         Reason = "CRISocketKept"
	CRISocketRemovedEarly Reason = "CRISocketRemovedEarly"
)

// Action is what to do about a finding.
type Action string

// The actions.
const (
	// Count is for metrics only: nobody needs to be told.
	Count Action = "count"
	// Warn admits the object as it is, and tells the client.
	Warn Action = "warn"
	// Set gives the annotation Key the Value.
	Set Action = "set"
	// Remove deletes the annotation Key.
	Remove Action = "remove"
	// Deny refuses the request.
	Deny Action = "deny"
)

// Decision is the outcome of a rule. The zero value means that there is nothing to do or say.
type Decision struct {
	Reason  Reason
	Action  Action
	Message string
	// Key and Value are the annotation to Set or Remove.
	Key, Value string
}

// limit holds a decision to what the mode allows.
func (p Policy) limit(decision Decision) Decision {
	if p.Mode != Audit {
		return decision
	}
	switch decision.Action {
	case Set, Remove:
		return Decision{Reason: decision.Reason, Action: Warn, Message: "audit mode, so not done: " + decision.Message}
	case Deny:
		return Decision{
			Reason: decision.Reason, Action: Warn, Message: "audit mode, so not denied: " + decision.Message,
		}
	}
	return decision
}
