// Package haproxy keeps the API servers that an haproxy static pod lists in step with the control plane.
package haproxy

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// mark tells the lines that an undo may take away from those that the admin wrote.
const mark = "# added by cpjoin"

var (
	proxySections = []string{"backend", "listen"}
	otherSections = []string{
		"global", "defaults", "frontend", "peers", "resolvers", "userlist", "mailers", "program", "cache", "ring",
		"http-errors", "log-forward",
	}
	// ownOptions have a value that fits one server only.
	ownOptions = []string{"id", "cookie", "addr", "track", "guid", "agent-addr", "hash-key"}
)

// Server is a node's API server.
type Server struct {
	Name     string
	Endpoint netip.AddrPort
	// Aliases are other addresses of the node, and names that resolve to it.
	Aliases []string
}

// Edit changes a configuration file. Applying it twice is the same as once.
type Edit func(config string) (string, error)

// serverLine is "server NAME HOST:PORT OPTION...", or the like for a server-template.
type serverLine struct {
	index      int
	words      []string
	host, port string
}

// proxies returns the server lines of each backend and listen section.
func proxies(lines []string) [][]serverLine {
	var sections [][]serverLine
	inProxy := false
	for index, line := range lines {
		code, _, _ := strings.Cut(line, "#")
		switch words := strings.Fields(code); {
		case len(words) == 0:
		case slices.Contains(proxySections, words[0]):
			sections, inProxy = append(sections, nil), true
		case slices.Contains(otherSections, words[0]):
			inProxy = false
		case inProxy && words[0] == "server" && len(words) > 2:
			sections[len(sections)-1] = append(sections[len(sections)-1], parseServer(index, words, words[2]))
		case inProxy && words[0] == "server-template" && len(words) > 3:
			sections[len(sections)-1] = append(sections[len(sections)-1], parseServer(index, words, words[3]))
		}
	}
	return sections
}

func parseServer(index int, words []string, address string) serverLine {
	address = strings.Trim(address[strings.Index(address, "@")+1:], `"'`)
	line := serverLine{index: index, words: words, host: address}
	if colon := strings.LastIndex(address, ":"); colon >= 0 {
		line.host, line.port = strings.Trim(address[:colon], "[]"), address[colon+1:]
	}
	return line
}

func (s Server) port() string { return strconv.Itoa(int(s.Endpoint.Port())) }

func (s Server) isHost(host string) bool {
	if address, err := netip.ParseAddr(host); err == nil {
		return address == s.Endpoint.Addr() || slices.Contains(s.Aliases, address.String())
	}
	return strings.HasPrefix(strings.ToLower(host)+".", s.Name+".") || slices.Contains(s.Aliases, host)
}

// listedBy reports whether a line names this server. One with no port counts, since it passes on the client's.
func (s Server) listedBy(line serverLine) bool {
	return s.isHost(line.host) && (line.port == s.port() || line.port == "")
}

// With lists the new servers in every section that lists one of the present ones, on the model of that line.
func With(present, added []Server) Edit {
	return func(config string) (string, error) {
		lines := strings.Split(config, "\n")
		// From the end, so that the earlier lines keep their numbers.
		for _, section := range slices.Backward(proxies(lines)) {
			more, after, err := extend(section, lines, present, added)
			if err != nil {
				return "", err
			}
			lines = slices.Insert(lines, after+1, more...)
		}
		return strings.Join(lines, "\n"), nil
	}
}

// extend returns the lines that a section lacks, and the number of the line that they follow.
func extend(section []serverLine, lines []string, present, added []Server) (more []string, after int, err error) {
	missing := slices.DeleteFunc(slices.Clone(added), func(s Server) bool {
		return slices.ContainsFunc(section, s.listedBy)
	})
	model, owner, found := modelLine(section, present)
	if len(missing) == 0 {
		return nil, 0, nil
	} else if !found {
		return nil, 0, unknownAPIServer(section, present)
	}
	options, err := sharedOptions(model, owner)
	if err != nil {
		return nil, 0, err
	}
	text := lines[model.index]
	indent, _, _ := strings.Cut(text, "server")
	ending := text[len(strings.TrimSuffix(text, "\r")):]
	for _, server := range missing {
		name := server.Name
		for slices.ContainsFunc(section, func(line serverLine) bool { return line.words[1] == name }) {
			name += "-new"
		}
		// haproxy takes the last colon for the port's, and only its newer releases take brackets.
		words := slices.Concat([]string{"server", name, server.Endpoint.Addr().String() + ":" + server.port()},
			options, []string{mark})
		more = append(more, indent+strings.Join(words, " ")+ending)
	}
	return more, model.index, nil
}

func modelLine(section []serverLine, present []Server) (serverLine, Server, bool) {
	for _, line := range slices.Backward(section) {
		if index := slices.IndexFunc(present, func(s Server) bool { return s.listedBy(line) }); index >= 0 {
			return line, present[index], true
		}
	}
	return serverLine{}, Server{}, false
}

// unknownAPIServer fails for a section that may lead to the API, although it names no node in a way that can be told.
func unknownAPIServer(section []serverLine, present []Server) error {
	for _, line := range section {
		// Loopback means each node's own server, in every copy.
		if address, _ := netip.ParseAddr(line.host); address.IsLoopback() || line.host == "localhost" {
			continue
		}
		if strings.Contains(line.host+line.port, "$") && !isOtherPort(line.port, present) ||
			slices.ContainsFunc(present, func(s Server) bool { return line.port == s.port() }) {
			return fmt.Errorf("line %d leads to %s, which is no control-plane node as far as can be told",
				line.index+1, line.host)
		}
	}
	return nil
}

func isOtherPort(port string, present []Server) bool {
	_, err := strconv.Atoi(port)
	return err == nil && !slices.ContainsFunc(present, func(s Server) bool { return port == s.port() })
}

func sharedOptions(model serverLine, owner Server) ([]string, error) {
	if model.words[0] != "server" {
		return nil, fmt.Errorf("line %d is a %s", model.index+1, model.words[0])
	}
	options := slices.DeleteFunc(slices.Clone(model.words[3:]), func(option string) bool {
		return option == "disabled"
	})
	for _, option := range options {
		if slices.Contains(ownOptions, option) ||
			owner.isHost(strings.TrimSuffix(strings.TrimPrefix(option, "str("), ")")) {
			return nil, fmt.Errorf("line %d has %q, which fits only that server", model.index+1, option)
		}
	}
	return options, nil
}

// Without drops a server from every section. It fails if that leaves one with none.
func Without(server Server) Edit {
	return func(config string) (string, error) {
		return drop(config, func(line serverLine, _ string) bool { return server.listedBy(line) })
	}
}

// WithoutAdded drops only the lines that With made for a server.
func WithoutAdded(server Server) Edit {
	return func(config string) (string, error) {
		return drop(config, func(line serverLine, text string) bool {
			return server.listedBy(line) && strings.Contains(text, mark)
		})
	}
}

func drop(config string, unwanted func(line serverLine, text string) bool) (string, error) {
	lines := strings.Split(config, "\n")
	for _, section := range slices.Backward(proxies(lines)) {
		left := len(section)
		for _, line := range slices.Backward(section) {
			if !unwanted(line, lines[line.index]) {
				continue
			}
			left--
			if left == 0 {
				return "", fmt.Errorf("line %d is the last server of its section", line.index+1)
			}
			lines = slices.Delete(lines, line.index, line.index+1)
		}
	}
	return strings.Join(lines, "\n"), nil
}
