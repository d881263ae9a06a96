package rehearse

import (
	"cmp"
	"context"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cpjoin/cpjoin/pkg/check"
)

const (
	kubeletPort = 10250
	driftCure   = "put the setting back in the files that `systemctl cat kubelet` shows or names; if it is meant, " +
		"restart the kubelet by hand first"
)

// checkDrift finds a kubelet that would start, but as another Node, without its pods, or out of the API server's reach.
func (c kubeletCheck) checkDrift(ctx context.Context, launch kubeletLaunch, s kubeletSettings) (check.Findings, error) {
	running, err := c.running()
	if err != nil {
		return nil, err
	}
	// What a verb means to change is for the verb to judge.
	onDisk, err := c.settingsOf(ctx, launch, nil)
	if err != nil {
		return nil, err
	}
	findings := slices.Concat(c.judgeName(launch), c.judgeAddresses(launch, s), c.judgeChanges(running, onDisk, s))
	if port := cmp.Or(s.Port, kubeletPort); port != running.Port {
		address := net.JoinHostPort("127.0.0.1", strconv.Itoa(port))
		if bound, err := netip.ParseAddr(s.Address); err == nil && !bound.IsUnspecified() {
			address = net.JoinHostPort(s.Address, strconv.Itoa(port))
		}
		closed, err := c.Host.Unreachable(ctx, address)
		if err != nil {
			return nil, err
		}
		if len(closed) == 0 {
			findings = append(findings,
				c.wouldNotStart(fmt.Sprintf("its port is now %d, on which something else listens", port), driftCure)...)
		}
	}
	if !s.ServerTLSBootstrap || s.TLSCertFile != "" {
		return findings, nil
	}
	serving := s.certDir + rotatedServer
	files, err := c.disk.read(ctx, c.Files, serving)
	if certificate := leafIn(files[serving].Data); certificate == nil || time.Now().After(certificate.NotAfter) {
		findings = append(findings,
			c.block("after a restart the kubelet would serve nothing until a request for a certificate is approved: "+
				"serverTLSBootstrap is on, and "+serving+" is missing or has expired",
				"restart the kubelet by hand, and approve its request (`kubectl get csr`)")...)
	}
	return findings, err
}

func leafIn(data []byte) *x509.Certificate {
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		if certificate, err := x509.ParseCertificate(block.Bytes); err == nil {
			return certificate
		}
	}
	return nil
}

func (c kubeletCheck) judgeName(launch kubeletLaunch) check.Findings {
	override, _ := launch.flags.Get("hostname-override")
	provider, _ := launch.flags.Get("cloud-provider")
	name := strings.ToLower(strings.TrimSpace(cmp.Or(override, c.unit.Facts["hostname"])))
	if name == c.Node.Name || provider != "" && provider != "external" { // a built-in provider names the Node
		return nil
	}
	source := "the machine's hostname"
	if override != "" {
		source = "its --hostname-override"
	}
	return c.block(fmt.Sprintf("after a restart the kubelet would be another Node: %s is now %q", source, name),
		"put the name back, or give the kubelet --hostname-override="+c.Node.Name)
}

func (c kubeletCheck) judgeAddresses(launch kubeletLaunch, s kubeletSettings) (findings check.Findings) {
	var present []netip.Addr
	for line := range strings.Lines(c.unit.Facts["addresses"]) {
		if fields := strings.Fields(line); len(fields) > 3 {
			text, _, _ := strings.Cut(fields[3], "/")
			address, _ := netip.ParseAddr(text)
			present = append(present, address)
		}
	}
	nodeIPs, _ := launch.flags.Get("node-ip")
	for _, setting := range []struct{ name, list string }{{"--node-ip", nodeIPs}, {"address", s.Address}} {
		for text := range strings.SplitSeq(setting.list, ",") {
			address, err := netip.ParseAddr(strings.TrimSpace(text))
			if err == nil && !address.IsUnspecified() && !address.IsLoopback() &&
				!slices.Contains(present, address.Unmap()) {
				findings = append(findings, c.block(
					fmt.Sprintf(
						"after a restart the kubelet could not use its %s, %s: the machine does not have that address",
						setting.name, address),
					"give the machine the address, or correct the setting in the files that `systemctl cat kubelet` "+
						"shows or names")...)
			}
		}
	}
	return findings
}

func (c kubeletCheck) judgeChanges(running, onDisk, planned kubeletSettings) (findings check.Findings) {
	running.rootDir = planned.rootDir
	if command := splitAtNUL(c.unit.Facts["running-command"]); len(command) > 0 {
		running.rootDir = kubeletLaunch{flags: parseKubeletFlags(command[1:])}.path("root-dir", kubeletRoot)
	}
	on := func(setting *bool) string { return strconv.FormatBool(setting == nil || *setting) }
	for _, setting := range []struct {
		name, effect string
		value        func(kubeletSettings) string
	}{
		{
			"staticPodPath", "run other static pods",
			func(s kubeletSettings) string { return resolveAgainst("/", s.StaticPodPath) },
		},
		{"--root-dir", "lose its pods' volumes", func(s kubeletSettings) string { return s.rootDir }},
		{"enableServer", "not answer the API server", func(s kubeletSettings) string { return on(s.EnableServer) }},
		{
			"enableDebuggingHandlers", "run no exec",
			func(s kubeletSettings) string { return on(s.EnableDebuggingHandlers) },
		},
		{"clientCAFile", "not know the API server", func(s kubeletSettings) string {
			return map[bool]string{true: "set", false: "unset"}[s.Authentication.X509.ClientCAFile != ""]
		}},
	} {
		was, next := setting.value(running), setting.value(planned)
		if was != next && next == setting.value(onDisk) && next != "set" {
			findings = append(findings,
				c.block(fmt.Sprintf("after a restart the kubelet would %s: %s was %q when it started, and is now %q",
					setting.effect, setting.name, was, next), driftCure)...)
		}
	}
	if address, err := netip.ParseAddr(planned.Address); err == nil && address.IsLoopback() &&
		planned.Address != running.Address {
		findings = append(findings, c.block(
			"after a restart the kubelet would not answer the API server: its address is now "+planned.Address,
			driftCure)...)
	}
	return findings
}

// checkDriver finds a cgroup driver that has changed on disk. A runtime that names its own overrules the setting.
func (c kubeletCheck) checkDriver(
	ctx context.Context, output string, launch kubeletLaunch, s kubeletSettings,
) (check.Findings, error) {
	if s.unreadable || strings.Contains(output, "cgroup driver setting received from the CRI runtime") {
		return nil, nil
	}
	running, err := c.running()
	if err != nil {
		return nil, err
	}
	onDisk, err := c.settingsOf(ctx, launch, nil)
	next := cmp.Or(s.CgroupDriver, "cgroupfs")
	if err != nil || next == running.CgroupDriver || s.CgroupDriver != onDisk.CgroupDriver {
		return nil, err
	}
	return c.block(fmt.Sprintf(
		"after a restart the kubelet would stop every pod: cgroupDriver was %q when it started, and is now %q",
		running.CgroupDriver, next), driftCure), nil
}
