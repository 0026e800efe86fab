"""The reference operators, narrated. A demo is a module here with `play(stage)`.

Its name, with underscores for dashes, is the module's, which is loaded only to be played.
"""

DEMOS = {
    "ingress-istio": "Ingresses become Istio Gateways and VirtualServices",
    "cluster-ingress": "routers, with a status that follows what they depend on",
    "cert-issuer": "one certificate, kept and renewed in many namespaces",
    "dns-policy": "a graph of policies and listeners, and the records that they orphan",
    "config-sync": "three replicas in processes of their own, each with its own status",
    "metacontroller": "a webhook that follows references and writes related status",
}
