package certs

import (
	"bytes"
	"context"
	"encoding/json"
	"log/slog"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// configuration is a mutating or a validating webhook configuration, as it was read.
type configuration struct {
	kind            string
	resourceVersion string
	// bundles has the caBundle of each webhook, in order.
	bundles []namedBundle
	patch   func(context.Context, []byte) error
}

type namedBundle struct {
	Name         string `json:"name"`
	ClientConfig struct {
		CABundle []byte `json:"caBundle"`
	} `json:"clientConfig"`
}

func (c *configuration) add(name string, caBundle []byte) {
	entry := namedBundle{Name: name}
	entry.ClientConfig.CABundle = caBundle
	c.bundles = append(c.bundles, entry)
}

// configurations reads the mutating and the validating webhook configuration.
// It leaves out one that is absent: deleting it is how an admin switches the webhook off.
func (r *Rotator) configurations(ctx context.Context) ([]configuration, error) {
	var found []configuration
	api := r.client.AdmissionregistrationV1()

	if mutating, err := api.MutatingWebhookConfigurations().Get(ctx, r.name, metav1.GetOptions{}); err == nil {
		config := configuration{
			kind:            "mutating",
			resourceVersion: mutating.ResourceVersion,
			patch:           patcher(api.MutatingWebhookConfigurations().Patch, r.name),
		}
		for _, webhook := range mutating.Webhooks {
			config.add(webhook.Name, webhook.ClientConfig.CABundle)
		}
		found = append(found, config)
	} else if !apierrors.IsNotFound(err) {
		return nil, err
	}

	if validating, err := api.ValidatingWebhookConfigurations().Get(ctx, r.name, metav1.GetOptions{}); err == nil {
		config := configuration{
			kind:            "validating",
			resourceVersion: validating.ResourceVersion,
			patch:           patcher(api.ValidatingWebhookConfigurations().Patch, r.name),
		}
		for _, webhook := range validating.Webhooks {
			config.add(webhook.Name, webhook.ClientConfig.CABundle)
		}
		found = append(found, config)
	} else if !apierrors.IsNotFound(err) {
		return nil, err
	}
	return found, nil
}

func patcher[T any](
	patch func(context.Context, string, types.PatchType, []byte, metav1.PatchOptions, ...string) (T, error),
	name string,
) func(context.Context, []byte) error {
	return func(ctx context.Context, data []byte) error {
		_, err := patch(ctx, name, types.StrategicMergePatchType, data, metav1.PatchOptions{})
		return err
	}
}

// publish writes only the caBundle, so that Helm keeps every other field, and only to the version that was read.
func (c configuration) publish(ctx context.Context, bundle []byte) error {
	var patch struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Webhooks []namedBundle     `json:"webhooks"`
	}
	patch.Metadata.ResourceVersion = c.resourceVersion
	outdated := false
	// Every webhook is listed, because a strategic merge moves those that it names.
	for _, entry := range c.bundles {
		outdated = outdated || !bytes.Equal(entry.ClientConfig.CABundle, bundle)
		entry.ClientConfig.CABundle = bundle
		patch.Webhooks = append(patch.Webhooks, entry)
	}
	if !outdated {
		return nil
	}
	data, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	if err := c.patch(ctx, data); err != nil {
		return err
	}
	slog.Info("Published the caBundle", "configuration", c.kind)
	return nil
}
