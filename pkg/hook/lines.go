package hook

import "strings"

// lineWriter passes on whole lines, so that those of several nodes do not mix.
type lineWriter struct {
	write func(line string)
	rest  string
}

func (w *lineWriter) Write(text []byte) (int, error) {
	lines := strings.Split(w.rest+string(text), "\n")
	for _, line := range lines[:len(lines)-1] {
		// A progress bar redraws its line; only its last state is of use.
		line = strings.TrimRight(line, "\r")
		w.write(line[strings.LastIndexByte(line, '\r')+1:])
	}
	w.rest = lines[len(lines)-1]
	return len(text), nil
}

func (w *lineWriter) flush() {
	if w.rest != "" {
		_, _ = w.Write([]byte("\n"))
	}
}
