"""What a kind is, and how its objects cross the wire. No I/O."""
