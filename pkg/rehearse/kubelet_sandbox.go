package rehearse

import (
	"bytes"
	"context"
	_ "embed"
	"encoding/base64"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cpjoin/cpjoin/pkg/host"
)

//go:embed kubelet_sandbox.sh
var sandboxScript string

// The statuses of a command that was not run, or was killed for taking too long.
const (
	statusNotExecutable = 126
	statusNotFound      = 127
	statusTimedOut      = 137
)

var shellName = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// sandboxOrders is the input of kubelet_sandbox.sh, which describes the orders.
type sandboxOrders struct{ bytes.Buffer }

func (o *sandboxOrders) add(kind string, values ...string) {
	for _, value := range values {
		fmt.Fprintln(o, kind, host.EscapeLine(value))
	}
}

// stage gives the sandbox the files that will be written, and a process's surroundings.
func (o *sandboxOrders) stage(files map[string][]byte, environment map[string]string, directory string) {
	for _, name := range slices.Sorted(maps.Keys(files)) {
		o.add("path", name)
		o.add("content", string(files[name]))
	}
	for _, name := range slices.Sorted(maps.Keys(environment)) {
		if shellName.MatchString(name) {
			o.add("variable", name+"="+environment[name])
		}
	}
	if directory != "" {
		o.add("directory", directory)
	}
}

func (o *sandboxOrders) run(seconds int, words []string) {
	o.add("word", words...)
	o.add("run", strconv.Itoa(seconds))
}

// sandboxRun is what became of one command.
type sandboxRun struct {
	status int
	output string
	// triedNetwork means that it sent a packet, which went nowhere.
	triedNetwork bool
}

// sandboxCall is how a stub was called.
type sandboxCall struct {
	words       []string
	environment map[string]string
}

type sandboxReport struct {
	runs     []sandboxRun
	calls    []sandboxCall
	absent   []string
	readOnly []string
	// unmet is systemd's account of the conditions that failed.
	unmet string
	// script means that nothing ran, since the kubelet is not a compiled program.
	script bool
}

func (o *sandboxOrders) carryOut(ctx context.Context, on *host.Host, mode string) (sandboxReport, error) {
	output, err := on.Run(ctx, host.Script{
		Name: "rehearse-" + mode, Text: sandboxScript, Args: []string{mode}, Stdin: []byte(o.String() + "end\n"),
		Timeout: time.Minute,
	})
	return parseSandboxReport(string(output)), err
}

func parseSandboxReport(output string) (report sandboxReport) {
	refused := "0"
	for line := range strings.Lines(output) {
		fields := append(strings.Split(strings.TrimSuffix(line, "\n"), " "), "", "", "")
		decoded := func(i int) string {
			text, _ := base64.StdEncoding.DecodeString(fields[i])
			return string(text)
		}
		switch fields[0] {
		case "ran":
			status, _ := strconv.Atoi(fields[1])
			report.runs = append(report.runs, sandboxRun{
				status: status, output: decoded(2), triedNetwork: fields[3] != refused,
			})
			refused = fields[3]
		case "called":
			call := sandboxCall{words: splitAtNUL(decoded(1)), environment: map[string]string{}}
			for _, variable := range splitAtNUL(decoded(2)) {
				name, value, _ := strings.Cut(variable, "=")
				call.environment[name] = value
			}
			report.calls = append(report.calls, call)
		case "absent":
			report.absent = append(report.absent, decoded(1))
		case "readonly":
			report.readOnly = append(report.readOnly, decoded(1))
		case "unmet":
			report.unmet = decoded(1)
		case "script":
			report.script = true
		}
	}
	return report
}

func splitAtNUL(text string) []string {
	if text == "" {
		return nil
	}
	return strings.Split(strings.TrimSuffix(text, "\x00"), "\x00")
}
