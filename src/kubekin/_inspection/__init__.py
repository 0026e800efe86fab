"""The author's tools: other ends for the engine's requests, and views of its state."""
