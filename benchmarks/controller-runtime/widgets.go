package main

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
)

const workers = 16 // as many writes in flight as kubekin allows

// widgets gives each Widget a ConfigMap and a status.
type widgets struct {
	client.Client
}

// The predicates keep our own writes from starting a reconcile, which could read a stale cache
// and write again. A child that is changed or deleted still starts one.
func setUpWidgets(manager ctrl.Manager) error {
	reconciler := &widgets{Client: manager.GetClient()}
	return ctrl.NewControllerManagedBy(manager).
		For(&Widget{}, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Owns(&corev1.ConfigMap{}, builder.WithPredicates(predicate.Funcs{
			CreateFunc: func(event.CreateEvent) bool { return false },
		})).
		WithOptions(controller.Options{MaxConcurrentReconciles: workers}).
		Complete(reconciler)
}

func (r *widgets) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	widget := &Widget{}
	if err := r.Get(ctx, request.NamespacedName, widget); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	child := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: widget.Name, Namespace: widget.Namespace},
	}
	_, err := controllerutil.CreateOrUpdate(ctx, r.Client, child, func() error {
		child.Data = map[string]string{"value": widget.Spec.Value}
		return controllerutil.SetControllerReference(widget, child, r.Scheme())
	})
	if err != nil || widget.Status == widget.Spec {
		return ctrl.Result{}, err
	}
	patch := client.MergeFrom(widget.DeepCopy())
	widget.Status = widget.Spec
	return ctrl.Result{}, r.Status().Patch(ctx, widget, patch)
}
