"""What kubekin stores on a cluster. This is a format: see docs/marks.md before changing it."""

import hashlib

CONTROLLER_LABEL = "kubekin.dev/controller"
OWNER_LABEL = "kubekin.dev/owner"
MANAGED_BY_LABEL = "app.kubernetes.io/managed-by"

OWNER = "kubekin.dev/owner"
SELF = "kubekin.dev/self"
DIGEST = "kubekin.dev/digest"
SHARED = "kubekin.dev/shared"
OUTLIVE = "kubekin.dev/outlive"
PARTITION = "kubekin.dev/partition"
ADOPT = "kubekin.dev/adopt"

LABELS = (CONTROLLER_LABEL, OWNER_LABEL)
HOLDER_ANNOTATIONS = (OWNER, SELF, SHARED, OUTLIVE, PARTITION)
ANNOTATIONS = (*HOLDER_ANNOTATIONS, DIGEST, ADOPT)

SHARED_BY_REFERENCES = "references"
SHARED_BY_LABELS = "labels"

FINALIZER_DOMAIN = "kubekin.dev/"


def short_hash(text: str | bytes, length: int) -> str:
    data = text.encode(errors="surrogatepass") if isinstance(text, str) else text
    return hashlib.sha256(data).hexdigest()[:length]


def fit(text: str, limit: int) -> str:
    """The text, or a prefix of it and a hash of the whole."""
    if len(text) <= limit:
        return text
    return f"{text[: limit - 11].rstrip('-._/')}-{short_hash(text, 10)}"


def manager(operator: str, controller: str) -> str:
    return fit(f"kubekin/{operator}/{controller}", 128)


def borrowing_manager(own: str, limits: str) -> str:
    """The manager of a limited instance, on objects that other instances may also claim."""
    return f"{borrowing_prefix(own)}{short_hash(limits, 10)}"


def borrowing_prefix(own: str) -> str:
    return f"{fit(own, 117)}/"


def controller_label(operator: str, controller: str) -> str:
    return fit(f"{operator}.{controller}", 63)


def self_of(namespace: str, name: str) -> str:
    return f"{namespace}/{name}" if namespace else name


def key_label(key: str) -> str:
    return short_hash(key, 32)


def digest(content: bytes) -> str:
    return f"v1:{short_hash(content, 32)}"


def finalizer(operator: str, name: str) -> str:
    return FINALIZER_DOMAIN + fit(f"{operator}.{name}", 63)
