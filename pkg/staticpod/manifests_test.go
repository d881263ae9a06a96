package staticpod

import "testing"

func TestACallersEditDoesNotReachTheNextReader(t *testing.T) {
	for range 3 {
		pod, err := ParsePod([]byte("{kind: Pod, spec: {containers: [{image: kept}]}}"))
		if err != nil || pod.Spec.Containers[0].Image != "kept" {
			t.Fatalf("got %v, %v", pod, err)
		}
		pod.Spec.Containers[0].Image = "edited"
	}
}
