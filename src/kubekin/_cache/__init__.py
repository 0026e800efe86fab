"""What the cluster holds, as far as the watches and our own requests have shown. No I/O."""
