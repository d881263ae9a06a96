package host

import (
	"errors"
	"fmt"
	"syscall"
	"testing"
)

func TestStreamErrorKeepsTheCauseAndDropsTheCommand(t *testing.T) {
	refused := fmt.Errorf(
		`Post "https://10.0.0.1:10250/exec/kube-system/p/helper?command=sh&command=%%23%%21&output=1": %w`,
		syscall.ECONNREFUSED)
	err := streamError(refused, "")
	if want := `Post "https://10.0.0.1:10250/exec/kube-system/p/helper": connection refused`; err.Error() != want ||
		!errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("got %q, want %q, wrapping its cause", err, want)
	}
}
