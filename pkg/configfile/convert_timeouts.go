package configfile

import (
	"cmp"
	"slices"
	"time"

	"github.com/cpjoin/cpjoin/pkg/yamledit"
)

const (
	healthCheckTimeout        = "controlPlaneComponentHealthCheck"
	defaultHealthCheckTimeout = 4 * time.Minute
	defaultDiscoveryTimeout   = 5 * time.Minute
)

func checkOldTimeouts(config *value) error {
	for _, old := range []*entry{
		config.Find("apiServer", "timeoutForControlPlane"), config.Find("discovery", "timeout"),
	} {
		if old != nil && !old.Value.IsScalar() {
			return errorAt(old.Line(), "%s should be a duration, such as 4m", old.Key)
		}
	}
	return nil
}

func (m *migration) moveDiscoveryTimeout(join *value) error {
	old := join.Get("discovery").Remove("timeout")
	if old == nil || old.Value.IsUnset() {
		return nil
	}
	if !m.canMove(old, join) {
		return stranded(old, "discovery", defaultDiscoveryTimeout)
	}
	if !m.setTimeout(join, "discovery", old) && !lasts(old.Value, defaultDiscoveryTimeout) {
		old.LeftoverComment = "replaced by timeouts.discovery"
		m.warn(old.Line(), "discovery.timeout %s is dropped, because timeouts already says otherwise", old.Value.Text)
	}
	return nil
}

func (m *migration) canMove(old *entry, to *value) bool {
	line := kindLine(to)
	if timeouts := to.Find("timeouts"); timeouts != nil {
		line = cmp.Or(timeouts.Line(), line) // One that was just added has no line, and follows the kind.
	}
	return m.view.CanMove(old.Value, old.Line(), line)
}

// stranded refuses a timeout that a template keeps from moving, unless nothing is lost with it.
func stranded(old *entry, name string, byDefault time.Duration) error {
	if lasts(old.Value, byDefault) {
		return nil
	}
	return templateAt(old.Line(), "%s cannot be moved past the template's conditions or assignments; move it to "+
		"timeouts.%s by hand, and run this again for the rest", old.Key, name)
}

// moveControlPlaneTimeout moves apiServer.timeoutForControlPlane into every Init and Join document.
func (m *migration) moveControlPlaneTimeout(configs []*value) error {
	var olds []*entry
	var targets []*value
	for _, config := range configs {
		switch config.TextAt("kind") {
		case initKind, joinKind:
			targets = append(targets, config)
		case clusterKind:
			if old := config.Get("apiServer").Remove("timeoutForControlPlane"); old != nil && !old.Value.IsUnset() {
				olds = append(olds, old)
			}
		}
	}
	if len(olds) == 0 {
		return nil
	}

	var obstacle string
	switch {
	case len(targets) == 0:
		obstacle = "there is no InitConfiguration or JoinConfiguration here to hold it"
	case slices.ContainsFunc(olds, func(old *entry) bool { return !sameDuration(old.Value, olds[0].Value) }):
		obstacle = "the ClusterConfiguration documents here disagree about it"
	default:
		for _, target := range targets {
			if !m.canMove(olds[0], target) {
				if err := stranded(olds[0], healthCheckTimeout, defaultHealthCheckTimeout); err != nil {
					return err
				}
			} else if !m.setTimeout(target, healthCheckTimeout, olds[0]) {
				obstacle = "timeouts in " + target.TextAt("kind") + " already says otherwise"
			}
		}
	}
	for _, old := range olds {
		if obstacle != "" && !lasts(old.Value, defaultHealthCheckTimeout) {
			old.LeftoverComment = "now timeouts." + healthCheckTimeout + " in InitConfiguration and JoinConfiguration"
			m.warn(old.Line(),
				"apiServer.timeoutForControlPlane %[1]s is dropped, because %[2]s; "+
					"to keep it, set timeouts.%[3]s: %[1]s "+
					"in the InitConfiguration and JoinConfiguration that you use", old.Value.Text, obstacle,
				healthCheckTimeout)
		}
	}
	return nil
}

// setTimeout gives a document's timeouts the value of an old field. A value that is already there wins.
// It reports whether the document now has the old value.
func (m *migration) setTimeout(config *value, name string, old *entry) bool {
	timeouts := config.Get("timeouts")
	if timeouts.IsUnset() {
		timeouts = yamledit.NewMap()
		config.Set(&entry{Key: "timeouts", Value: timeouts, After: m.placeAfter("")})
	}
	if !timeouts.Is(yamledit.Map) {
		return false
	}
	if existing := timeouts.Get(name); !existing.IsUnset() {
		return sameDuration(existing, old.Value)
	}
	timeouts.Set(&entry{Key: name, Value: old.Value, Origin: old})
	return true
}

func lasts(v *value, want time.Duration) bool {
	duration, err := time.ParseDuration(v.Text)
	return err == nil && duration == want
}

func sameDuration(a, b *value) bool {
	duration, err := time.ParseDuration(a.Text)
	return yamledit.Equal(a, b) || err == nil && lasts(b, duration)
}
