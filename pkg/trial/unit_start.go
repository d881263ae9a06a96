package trial

import (
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
)

var (
	loadedCommand = regexp.MustCompile(`^\{ path=(\S+) ; argv\[\]=\S+ ?(.*) ; ignore_errors=`)
	loadedFile    = regexp.MustCompile(`^(.*) \(ignore_errors=(yes|no)\)$`)
	shellScript   = regexp.MustCompile(`^(-\w*c) (.*)`)
)

// Command is one Exec line of a unit, with its variables replaced.
type Command struct {
	// Key is ExecStart, ExecStartPre or the like, and File is where it stands.
	Key, File string
	Words     []string
	// MayFail is the prefix "-".
	MayFail bool
}

// Start is what systemd would do to start a unit.
type Start struct {
	// Commands are in the order in which they would run.
	Commands    []Command
	Environment map[string]string
	// Conditions are the Condition and Assert lines.
	Conditions []string
	// Directory is the working directory, unless it is optional.
	Directory string
	// MissingFiles are files of variables that are required, and absent.
	MissingFiles []string
	// Process holds, as KEY=VALUE, the settings on which systemd can fail before it runs any command.
	Process []string
}

// Start works out a start, after the given files have been written.
func (u Unit) Start(written map[string][]byte) Start {
	u.environmentFiles = maps.Collect(maps.All(u.environmentFiles))
	for name, data := range written {
		u.environmentFiles[name] = string(data)
	}
	variables := u.environment()
	start := Start{Environment: map[string]string{}, Process: u.processSettings()}
	for name, value := range variables {
		start.Environment[name] = value.text
	}
	for _, key := range []string{"ExecCondition", "ExecStartPre", "ExecStart", "ExecStartPost"} {
		for _, setting := range u.settings(key) {
			start.Commands = append(start.Commands, parseCommand(key, setting, variables))
		}
	}
	for _, setting := range u.settings("EnvironmentFile") {
		matches := func(file string) bool { named, _ := path.Match(setting.text, file); return named }
		if path.IsAbs(setting.text) && !slices.ContainsFunc(slices.Collect(maps.Keys(u.environmentFiles)), matches) {
			start.MissingFiles = append(start.MissingFiles, setting.text)
		}
	}
	for _, setting := range u.settings("WorkingDirectory") {
		start.Directory = ""
		if path.IsAbs(setting.text) {
			start.Directory = setting.text
		}
	}
	u.scan("[Unit]", func(name string, value sourced) {
		for _, kind := range []string{"Condition", "Assert"} {
			switch {
			case !strings.HasPrefix(name, kind):
			case value.text == "":
				start.Conditions = slices.DeleteFunc(start.Conditions, func(line string) bool {
					return strings.HasPrefix(line, kind)
				})
			default:
				start.Conditions = append(start.Conditions, name+"="+value.text)
			}
		}
	})
	return start
}

// The settings that name something on the machine, and that can be tried without leaving a trace.
// Of a single one the last counts, and the others add up.
var (
	singleSettings = []string{
		"StandardInput", "StandardOutput", "StandardError", "User", "Group", "AppArmorProfile", "SELinuxContext",
		"NetworkNamespacePath",
	}
	listSettings = []string{
		"SupplementaryGroups", "ReadWritePaths", "ReadOnlyPaths", "InaccessiblePaths", "LoadCredential",
	}
)

func (u Unit) processSettings() (lines []string) {
	for _, key := range slices.Concat(singleSettings, listSettings) {
		values := u.settings(key)
		if slices.Contains(singleSettings, key) && len(values) > 1 {
			values = values[len(values)-1:]
		}
		for _, value := range values {
			// A stream matters only if it goes to a file, such as append:/var/log/kubelet.log.
			if !strings.HasPrefix(key, "Standard") || strings.Contains(value.text, ":/") {
				lines = append(lines, key+"="+value.text)
			}
		}
	}
	return lines
}

func parseCommand(key string, setting sourced, variables map[string]sourced) Command {
	line := strings.TrimLeft(setting.text, "@-:+!")
	prefixes, words := strings.TrimSuffix(setting.text, line), splitWords(line)
	command := Command{Key: key, File: setting.file, MayFail: strings.Contains(prefixes, "-")}
	if strings.Contains(prefixes, "@") && len(words) > 1 { // the second word is only the process's name
		words = slices.Delete(words, 1, 2)
	}
	command.Words = words
	if strings.Contains(prefixes, ":") || len(words) == 0 {
		return command
	}
	command.Words = []string{words[0]}
	for _, word := range expand(words[1:], setting.file, variables) {
		command.Words = append(command.Words, word.text)
	}
	return command
}

// Property returns what `systemctl show` says of the unit that systemd has loaded.
func (u Unit) Property(name string) string {
	for line := range strings.Lines(u.Facts["loaded"]) {
		if value, found := strings.CutPrefix(line, name+"="); found {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

// Loaded returns the command and the variables that systemd holds in memory,
// which it uses until the next daemon-reload.
func (u Unit) Loaded() Unit {
	text := "[Service]\n"
	for line := range strings.Lines(strings.ReplaceAll(u.Facts["loaded"], "%", "%%")) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		command, file := loadedCommand.FindStringSubmatch(value), loadedFile.FindStringSubmatch(value)
		switch {
		case name == "Environment":
			text += line
		case name == "EnvironmentFiles" && file != nil:
			text += "EnvironmentFile=" + map[string]string{"yes": "-"}[file[2]] + file[1] + "\n"
		case name == "ExecStart" && command != nil:
			// systemctl drops the quotes. A shell's script is the usual reason for them.
			if script := shellScript.FindStringSubmatch(command[2]); script != nil {
				command[2] = script[1] + " '" + strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(script[2]) + "'"
			}
			text += "ExecStart=" + command[1] + " " + command[2] + "\n"
		}
	}
	u.files = []sourced{{text, "the unit that systemd has loaded"}}
	return u
}
