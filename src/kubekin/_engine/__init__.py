"""From what the cache holds to the requests that would make it as declared. No I/O."""
