"""The models, and the layers that they share."""
