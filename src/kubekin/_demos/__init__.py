"""The reference operators, narrated. A demo is a module here with `play(stage)`.

Its name, with underscores for dashes, is the module's, which is loaded only to be played.
"""

DEMOS = {
    "ingress-istio": "Ingresses become Istio Gateways and VirtualServices",
}
