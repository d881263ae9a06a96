package main

import (
	"encoding/json"
	"io"

	"sigs.k8s.io/yaml"
)

// documentHeader begins every -o json|yaml.
type documentHeader struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
}

func headerOf(kind string) documentHeader {
	return documentHeader{APIVersion: "cpjoin.github.io/v1", Kind: kind}
}

func printDocument(out io.Writer, format string, document any) error {
	if format == "json" {
		encoder := json.NewEncoder(out)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		return encoder.Encode(document)
	}
	text, err := yaml.Marshal(document)
	if err == nil {
		_, err = out.Write(text)
	}
	return err
}
