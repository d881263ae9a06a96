package retry

import (
	"context"
	"errors"
	"io"
	"testing"
	"testing/synctest"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestADenialIsRetriedOnlyJustAfterAnOutage(t *testing.T) {
	denied := apierrors.NewForbidden(schema.GroupResource{Resource: "nodes"}, "n1", errors.New("no"))
	for name, test := range map[string]struct {
		// The last answer repeats.
		answers []error
		want    error
	}{
		"a server that was there":      {[]error{denied, nil}, denied},
		"a server that is starting":    {[]error{io.ErrUnexpectedEOF, denied, denied, nil}, nil},
		"a server that means its word": {[]error{io.ErrUnexpectedEOF, denied}, denied},
	} {
		synctest.Test(t, func(t *testing.T) {
			calls := 0
			got := Call(t.Context(), func(context.Context) error {
				calls++
				return test.answers[min(calls, len(test.answers))-1]
			})
			if got != test.want { //nolint:errorlint // giving up would wrap it
				t.Errorf("%s: got %v, want %v", name, got, test.want)
			}
		})
	}
}
