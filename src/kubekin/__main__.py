from kubekin._cli.main import main

raise SystemExit(main())
