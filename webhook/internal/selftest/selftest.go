// Package selftest is `helm test`. A webhook that fails open is silent when the API server cannot
// reach it, so the only proof is a request through the API server that it objects to.
package selftest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/cpjoin/cpjoin/pkg/admission"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/webhook/internal/podspec"
)

const patience = 30 * time.Second

// Run submits an impostor pod as a dry run, and expects the webhook's denial or, in audit mode, its warning.
func Run(ctx context.Context, config *rest.Config, podName string, out io.Writer) error {
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	pod := &corev1.Pod{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{Name: podName, Namespace: metav1.NamespaceSystem,
			Labels: map[string]string{
				kubeadm.ComponentLabel: kubeadm.Etcd, kubeadm.TierLabel: kubeadm.ControlPlaneTier,
			}},
		Spec: podspec.Unprivileged("never.invalid/pulled:1"),
	}
	var problem error
	err = wait.PollUntilContextTimeout(ctx, time.Second, patience, true, func(ctx context.Context) (bool, error) {
		if err := submit(ctx, client, pod); err == nil || ctx.Err() == nil || problem == nil {
			problem = err
		}
		return problem == nil, nil
	})
	if err != nil {
		return problem
	}
	_, err = fmt.Fprintln(out, "The API server reaches the webhook.")
	return err
}

// submit sends the pod as a dry run, and judges the answer.
// It uses apply because RBAC can hold that, unlike a plain create, to one name.
func submit(ctx context.Context, client kubernetes.Interface, pod *corev1.Pod) error {
	body, err := json.Marshal(pod)
	if err != nil {
		return err
	}
	result := client.CoreV1().RESTClient().Patch(types.ApplyPatchType).Namespace(pod.Namespace).
		Resource("pods").Name(pod.Name).
		Param("dryRun", metav1.DryRunAll).Param("fieldManager", "cpjoin-webhook").Body(body).Do(ctx)

	objection := admission.Policy{Mode: admission.Enforce}.ValidatePod(admission.PodRequest{Pod: pod}).Message
	for _, warning := range result.Warnings() {
		if strings.Contains(warning.Text, objection) {
			return nil
		}
	}
	switch err := result.Error(); {
	case err == nil:
		return errors.New("the API server did not get an answer from the webhook: check that its pods are ready, " +
			"that control-plane nodes can reach its Service, and the API server's log")
	case !strings.Contains(err.Error(), objection):
		return fmt.Errorf("the dry run failed for another reason than the webhook: %w", err)
	}
	return nil
}
