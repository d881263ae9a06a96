//go:build e2e && matrix && linux

package images_test

import "testing"

func TestMatrixTableAgreesWithKubeadm(t *testing.T) {
	compareWithKubeadm(t, "1.30.3", "1.31.4", "1.32.3", "1.35.4", "1.36.3", "1.37.2")
}
