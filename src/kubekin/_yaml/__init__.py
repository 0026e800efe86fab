"""YAML and JSON files, read and written as kubectl understands them."""

from kubekin._yaml.reader import MAX_BYTES, load_documents
from kubekin._yaml.writer import dump_documents

__all__ = ["MAX_BYTES", "dump_documents", "load_documents"]
