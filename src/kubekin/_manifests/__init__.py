"""What an operator needs installed in a cluster, as JSON values. No I/O."""
