// The controller-runtime contender. Usage: peer widgets|census|census-projected
//
// It reads the cluster from KUBECONFIG and its one namespace from BENCH_NAMESPACE.
package main

import (
	"fmt"
	"os"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

func main() {
	ctrl.SetLogger(zap.New())
	if len(os.Args) != 2 || os.Getenv("KUBECONFIG") == "" || os.Getenv("BENCH_NAMESPACE") == "" {
		fmt.Fprintln(os.Stderr, "usage: KUBECONFIG=... BENCH_NAMESPACE=... peer PROGRAM")
		os.Exit(2)
	}
	if err := run(os.Args[1], os.Getenv("BENCH_NAMESPACE")); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(program, namespace string) error {
	config, err := ctrl.GetConfig()
	if err != nil {
		return err
	}
	config.QPS = -1 // no client-side rate limiter

	scheme := runtime.NewScheme()
	if err := corev1.AddToScheme(scheme); err != nil {
		return err
	}
	addWidgets(scheme)

	transform := cache.TransformStripManagedFields()
	if program == "census-projected" {
		transform = projectPod
	}
	manager, err := ctrl.NewManager(config, ctrl.Options{
		Scheme:  scheme,
		Metrics: metrics.Options{BindAddress: "0"},
		Cache: cache.Options{
			DefaultNamespaces: map[string]cache.Config{namespace: {}},
			DefaultTransform:  transform,
		},
	})
	if err != nil {
		return err
	}

	switch program {
	case "widgets":
		err = setUpWidgets(manager)
	case "census", "census-projected":
		err = manager.Add(&census{Client: manager.GetClient(), namespace: namespace})
	default:
		err = fmt.Errorf("no program is named %q", program)
	}
	if err != nil {
		return err
	}
	return manager.Start(ctrl.SetupSignalHandler())
}
