package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/cpjoin/cpjoin/hack/internal/pack"
)

const chartName = "cpjoin-webhook"

var chartVersion = regexp.MustCompile(`(?m)^version: .*$`)

// writeChart does without `helm package`, which stamps each file with the time.
func (o options) writeChart() error {
	files, err := pack.Tree(os.DirFS(filepath.Join(o.root, "charts", chartName)), chartName)
	if err != nil {
		return err
	}
	version := strings.TrimPrefix(o.version, "v")
	for i, file := range files {
		if file.Name == chartName+"/Chart.yaml" {
			files[i].Data = chartVersion.ReplaceAllLiteral(file.Data,
				[]byte("version: "+version+"\nappVersion: "+o.version))
		}
	}
	data, err := pack.TarGzip(files)
	if err != nil {
		return err
	}
	return o.write(chartName+"-"+version+".tgz", data)
}
