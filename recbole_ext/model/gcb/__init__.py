"""GCB, the Generative Chain of Behavior."""
