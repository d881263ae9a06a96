package configfile

import (
	"bufio"
	"errors"
	"io"
	"iter"
	"strings"

	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
)

// Documents yields the text of each document in a YAML stream, cut as kubeadm cuts it. It ends after an error.
func Documents(stream string) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		reader := utilyaml.NewYAMLReader(bufio.NewReader(strings.NewReader(stream)))
		for {
			document, err := reader.Read()
			if errors.Is(err, io.EOF) || !yield(document, err) || err != nil {
				return
			}
		}
	}
}
