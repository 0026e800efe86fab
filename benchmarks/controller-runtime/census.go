package main

import (
	"context"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// census caches every Pod, and publishes a count that needs three fields of each.
type census struct {
	client.Client
	namespace string
}

func (c *census) Start(ctx context.Context) error {
	pods := &corev1.PodList{}
	if err := c.List(ctx, pods, client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	running := 0
	for i := range pods.Items {
		pod := &pods.Items[i]
		if pod.Spec.NodeName != "" && pod.Status.PodIP != "" && pod.Status.Phase == corev1.PodRunning {
			running++
		}
	}
	return c.Create(ctx, &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: "census", Namespace: c.namespace},
		Data:       map[string]string{"running": strconv.Itoa(running)},
	})
}

// projectPod is a cache transform that keeps only what the census reads.
func projectPod(object any) (any, error) {
	pod, ok := object.(*corev1.Pod)
	if !ok {
		return object, nil
	}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name:            pod.Name,
			Namespace:       pod.Namespace,
			UID:             pod.UID,
			ResourceVersion: pod.ResourceVersion,
		},
		Spec:   corev1.PodSpec{NodeName: pod.Spec.NodeName},
		Status: corev1.PodStatus{Phase: pod.Status.Phase, PodIP: pod.Status.PodIP},
	}, nil
}
